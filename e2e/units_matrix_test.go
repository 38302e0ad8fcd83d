//go:build e2e && matrix

package e2e

import "testing"

func TestMatrixAThousandUnits(t *testing.T) { manyUnits(t, 1000) }
