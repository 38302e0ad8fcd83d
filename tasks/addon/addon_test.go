package addon

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"nodectl/internal/remote/channel"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

func TestRelease(t *testing.T) {
	down, consent := errors.New("down"), Settings{RemoveOrphans: true}
	for name, c := range map[string]struct {
		ahead             outlook
		former            Addon
		found             state
		rollback, offline bool
		want              string
	}{
		"an orphan stays":                      {want: "retain"},
		"even if the former spec would agree":  {former: Addon{Settings: consent}, want: "retain"},
		"and then an outage is no failure":     {ahead: outlook{failure: down}, want: "retain"},
		"consent removes it":                   {ahead: outlook{settings: consent}, want: "delete"},
		"unless the server is down":            {ahead: outlook{settings: consent, failure: down}, want: "down"},
		"or there is no cluster":               {ahead: outlook{settings: consent}, offline: true, want: "retain"},
		"what a guard keeps stays owned":       {ahead: outlook{settings: consent, kept: 1}, want: "delete retain"},
		"retiring needs no consent":            {former: Addon{Retire: &Retire{}}, want: "delete"},
		"a node outweighs consent":             {ahead: outlook{settings: consent, neededBy: "n"}, want: "retain"},
		"rollback removes what nodectl made":   {rollback: true, ahead: outlook{settings: consent}, want: "delete"},
		"but only with consent":                {rollback: true, want: "retain"},
		"but not what it found":                {rollback: true, found: state{Exists: true}, ahead: outlook{settings: consent}},
		"nor what may have been there already": {rollback: true, found: state{Unseen: true}},
	} {
		change, err := new(Kind).Release(tasks.Situation{
			ID: ID("a"), Observed: &state{Exists: true, Record: &channel.Record{}, outlook: &c.ahead},
			Past: tasktest.Past{AsFound: &c.found}, Previous: &c.former, Rollback: c.rollback, Offline: c.offline,
		})
		got := string(change.Action)
		if change.Retain {
			got += " retain"
		}
		if err != nil {
			got += err.Error()
		}
		assert.Equal(t, c.want, strings.TrimSpace(got), name)
	}
}

func TestEveryAddonHasAnInventoryOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"a-b", "a.b", "a_b", "A-b", "a..b", "a.-b", "a-.b", strings.Repeat("A", 63)} {
		assert.Empty(t, validation.IsDNS1123Subdomain(inventoryName(name)), name)
		assert.False(t, seen[inventoryName(name)], name)
		seen[inventoryName(name)] = true
	}
}

func TestImmutableFields(t *testing.T) {
	path := field.NewPath("spec", "x")
	fieldsOf := func(errs ...*field.Error) []string {
		return immutableFields(apierrors.NewInvalid(schema.GroupKind{Kind: "K"}, "n", errs))
	}
	immutable := field.Invalid(path, map[string]string{"a": "b"}, "field is immutable")
	assert.Equal(t, []string{"spec.x"}, fieldsOf(immutable))
	assert.Equal(t, []string{"spec.x"}, fieldsOf(field.Forbidden(path, "updates to parameters are forbidden.")))
	assert.Empty(t, fieldsOf(field.Invalid(path, "immutable", "must be a number")))
	assert.Empty(t, fieldsOf(field.NotSupported(path, "immutable", []string{"a"})))
	assert.Empty(t, fieldsOf(immutable, field.Required(path, "")))
}
