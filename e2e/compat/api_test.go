//go:build compat

package compat

import (
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"

	"nodectl/e2e/rig"
)

var publicPackage = regexp.MustCompile(`^nodectl/(executor|migrations|packaging|planner|state|tasks)(/|$)`)

// publicAPI compiles a checkout and reads the types of its public packages. Every internal package
// is given the path internal/NAME, so that moving one is no change.
func publicAPI(t *testing.T, module string) map[string]*types.Package {
	list := exec.CommandContext(t.Context(), "go", "list", "-trimpath", "-export", "-deps", "-f={{.ImportPath}} {{.Name}} {{.Export}}",
		"./executor/...", "./migrations/...", "./packaging/...", "./planner/...", "./state/...", "./tasks/...")
	list.Dir, list.Env = module, append(os.Environ(), "CGO_ENABLED=0")
	listed := rig.Run(t, list)
	require.NoError(t, listed.Err())

	imports, compiled := map[string]*types.Package{}, map[string]string{}
	for line := range strings.Lines(listed.Stdout) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		switch path, name, file := fields[0], fields[1], fields[2]; {
		case strings.HasPrefix(path, "nodectl/internal/"):
			imports[path] = types.NewPackage("nodectl/internal/"+name, name)
		case publicPackage.MatchString(path) && file != "":
			compiled[path] = file
		}
	}
	api, positions := map[string]*types.Package{}, token.NewFileSet()
	for path, file := range compiled {
		archive, err := os.Open(file)
		require.NoError(t, err)
		data, err := gcexportdata.NewReader(archive) //nolint:staticcheck // Up to Go 1.28, go list names archives.
		require.NoError(t, err)
		api[path], err = gcexportdata.Read(data, positions, imports, path)
		require.NoError(t, err)
		require.NoError(t, archive.Close())
	}
	return api
}

var movedType = regexp.MustCompile(`^(\w+)(?:\.(\w+))?: changed from (?:nodectl/internal/\w+\.)?(\w+) to nodectl/internal/\w+\.(\w+)$`)

// isMoveBehindAlias recognises a type, or the type of a field, that has moved into an internal package and left
// an alias. apidiff calls that a change, though programs see none while its fields and methods are the same.
func isMoveBehindAlias(message string, release, today *types.Package) bool {
	names := movedType.FindStringSubmatch(message)
	if names == nil {
		return false
	}
	name, field, oldType, newType := names[1], names[2], names[3], names[4]
	if field == "" && name != oldType || field != "" && oldType != newType {
		return false
	}
	typeIn := func(p *types.Package) types.Type {
		object := p.Scope().Lookup(name)
		if field != "" {
			object, _, _ = types.LookupFieldOrMethod(object.Type(), true, p, field)
		}
		return object.Type()
	}
	was, is := typeIn(release), typeIn(today)
	for method := range types.NewMethodSet(types.NewPointer(was)).Methods() {
		kept := types.NewMethodSet(types.NewPointer(is)).Lookup(nil, method.Obj().Name())
		if method.Obj().Exported() && (kept == nil || kept.Type().String() != method.Type().String()) {
			return false
		}
	}
	return was.Underlying().String() == is.Underlying().String()
}

func TestThePublicPackagesAreKept(t *testing.T) {
	t.Parallel()
	release, today := publicAPI(t, rig.ReleasedSource(t)), publicAPI(t, rig.Repo(t))
	require.NotNil(t, release["nodectl/planner"].Scope().Lookup("Bill"))
	for path, promised := range release {
		if !assert.Contains(t, today, path) {
			continue
		}
		for _, change := range apidiff.Changes(promised, today[path]).Changes {
			if !change.Compatible && !isMoveBehindAlias(change.Message, promised, today[path]) {
				t.Errorf("%s: %s", path, change.Message)
			}
		}
	}
}
