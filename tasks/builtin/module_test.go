package builtin_test

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/state"
	"nodectl/tasks/builtin"
)

// goCommand runs the go command without the network.
func goCommand(t *testing.T, dir string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir, command.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// The examples are copied into a module of their own, where Go refuses any use of an internal package.
func TestAnotherModuleCanWriteAndApplyAKind(t *testing.T) {
	repository, module := must(filepath.Abs("../..")), t.TempDir()
	for _, name := range []string{"../../go.mod", "../../go.sum", "example_test.go", "example_kind_test.go"} {
		require.NoError(t, os.WriteFile(filepath.Join(module, filepath.Base(name)), must(os.ReadFile(name)), 0o644))
	}
	// Starting from nodectl's own go.mod leaves no version to look up.
	goCommand(t, module, "mod", "edit", "-module=example.com/notes", "-require=nodectl@v0.0.0", "-replace=nodectl="+repository)

	output := goCommand(t, module, "test", "-vet=off", "-count=1", "-v", ".")

	assert.Contains(t, output, "--- PASS: TestNoteConforms/a_half-done_apply_can_be_undone")
	assert.Contains(t, output, "--- PASS: Example (")
	assert.Contains(t, output, "ok  \texample.com/notes")
}

func TestEveryInternalTypeInThePublicAPIHasAPublicName(t *testing.T) {
	public := []string{"nodectl/tasks", "nodectl/planner", "nodectl/executor", "nodectl/state", "nodectl/migrations", "nodectl/tasks/builtin", "nodectl/tasks/tasktest"}
	exportData := map[string]string{}
	for line := range strings.Lines(goCommand(t, ".", append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exportData[path] = file
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exportData[path]) })

	aliased, usedBy := map[string]bool{}, map[string]string{}
	for _, path := range public {
		scope := must(packages.Import(path)).Scope()
		for _, name := range scope.Names() {
			object := scope.Lookup(name)
			note := func(internal *types.Named) { usedBy[internal.String()] = path + "." + name }
			switch declared, isType := object.(*types.TypeName); {
			case !object.Exported():
			case isType && declared.IsAlias():
				aliased[types.Unalias(declared.Type()).String()] = true
			case isType:
				visitInternal(declared.Type().Underlying(), note)
				for method := range declared.Type().(*types.Named).Methods() {
					if method.Exported() {
						visitInternal(method.Type(), note)
					}
				}
			default:
				visitInternal(object.Type(), note)
			}
		}
	}
	require.Contains(t, usedBy, "nodectl/internal/storage/content.Digest")
	for internal, user := range usedBy {
		assert.True(t, aliased[internal], "%s names %s, which needs an alias in a public package", user, internal)
	}
}

// visitInternal visits the internal types that a user of typ has to name.
func visitInternal(typ types.Type, visit func(*types.Named)) {
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		if strings.HasPrefix(typ.String(), "nodectl/") && strings.Contains(typ.Obj().Pkg().Path(), "/internal/") {
			visit(typ)
		}
		for argument := range typ.TypeArgs().Types() {
			visitInternal(argument, visit)
		}
	case *types.Map:
		visitInternal(typ.Key(), visit)
		visitInternal(typ.Elem(), visit)
	case interface{ Elem() types.Type }:
		visitInternal(typ.Elem(), visit)
	case *types.Struct:
		for field := range typ.Fields() {
			if field.Exported() {
				visitInternal(field.Type(), visit)
			}
		}
	case *types.Interface:
		for method := range typ.Methods() {
			visitInternal(method.Type(), visit)
		}
	case *types.Signature:
		visitInternal(typ.Params(), visit)
		visitInternal(typ.Results(), visit)
	case *types.Tuple:
		for variable := range typ.Variables() {
			visitInternal(variable.Type(), visit)
		}
	}
}

func TestTheRunningSystemIsNeverTheDefault(t *testing.T) {
	_, err := builtin.New(state.NewReader(t.TempDir()), builtin.Options{})
	require.ErrorContains(t, err, "without a root")
}

func TestCompileReportsProblemsAndWarnings(t *testing.T) {
	node := must(builtin.New(state.NewReader(t.TempDir()), builtin.Options{Root: t.TempDir()}))
	defer node.Close()

	_, _, err := node.Compile(t.Context(), nil, builtin.File{Path: "a.yaml", Data: []byte("files: [{path: '/${node.hostname}'}]")})
	require.ErrorContains(t, err, "a.yaml:1:16: path: under --root, node.hostname is not this machine's")

	_, warnings, err := node.Compile(t.Context(), nil, builtin.File{Path: "a.yaml", Data: []byte("settings: {keepSpecs: 3}")})
	require.NoError(t, err)
	assert.Equal(t, []string{"settings and rollout have no effect here: only the nodectl command reads them"}, warnings)
}
