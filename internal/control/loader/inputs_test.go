package loader

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCredentialsInASourceAreNotRecorded(t *testing.T) {
	assert.Equal(t, "https://example.com/a.yaml", withoutCredentials("https://user:pw@example.com/a.yaml?token=x#y"))
}
