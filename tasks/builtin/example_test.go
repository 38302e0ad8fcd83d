package builtin_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"nodectl/executor"
	"nodectl/planner"
	"nodectl/state"
	"nodectl/tasks"
	"nodectl/tasks/builtin"
)

// This program applies a kind of its own beside the standard kinds. The kind,
// noteKind, and its conformance test are in example_kind_test.go.
func Example() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()
	root, stateDir := filepath.Join(dir, "root"), filepath.Join(dir, "state")
	if err := os.Mkdir(root, 0o755); err != nil {
		panic(err)
	}

	const spec = `
apiVersion: nodectl/v1
files:
  - {path: /notes, type: directory}
  - {path: /motd, content: Welcome}
`
	apply(root, stateDir, spec, "Hello")
	apply(root, stateDir, spec, "Hello")
	apply(root, stateDir, spec, "Goodbye")
	apply(root, stateDir, "apiVersion: nodectl/v1", "")
	// Output:
	// applied: motd=Welcome notes/greeting=Hello
	// unchanged: motd=Welcome notes/greeting=Hello
	// applied: motd=Welcome notes/greeting=Goodbye
	// applied:
}

// apply brings root to a spec, and to a note unless greeting is empty.
func apply(root, stateDir, spec, greeting string) {
	ctx := context.Background()
	reader := state.NewReader(stateDir)
	journal := must(reader.Lock(ctx, "the example", time.Minute))
	defer journal.Close()
	node := must(builtin.New(reader, builtin.Options{Root: root}))
	defer node.Close()
	host := node.Host()

	// The standard tasks come from a spec, and the program adds its own.
	goal, _, err := node.Compile(ctx, nil, builtin.File{Path: "node.yaml", Data: []byte(spec)})
	if err != nil {
		panic(err)
	}
	if greeting != "" {
		goal = append(goal, tasks.Task{
			ID: "note:greeting", Want: &note{Text: host.Content.Add([]byte(greeting))}, After: []tasks.ID{"file:/notes"},
		})
	}
	goal = must(planner.Order(goal))

	// The journal keeps the tasks, so that a resume or a rollback needs no spec.
	stored := host.Content.Add(must(goal.Encode()))
	x := &executor.Executor{Kinds: append(node.Kinds(), &noteKind{host: host}), Now: host.Now, Offline: host.Offline}
	report := must(x.Apply(ctx, journal, executor.Request{
		Began: state.Began{Mode: state.Change, Spec: state.Spec{Identity: string(stored), Tasks: stored}},
		Goal:  goal,
	}))

	fmt.Print(report.Result, ":")
	for _, failure := range report.Failures {
		fmt.Print(" ", failure.Message)
	}
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			fmt.Printf(" %s=%s", name, must(os.ReadFile(filepath.Join(root, name))))
		}
		return nil
	})
	fmt.Println()
}

func ExampleNode_Compile() {
	// Compiling changes neither the root nor the state folder, so they need not exist.
	node := must(builtin.New(state.NewReader("/nonexistent/state"), builtin.Options{Root: "/nonexistent/root"}))
	defer node.Close()

	set, _, err := node.Compile(context.Background(), map[string]string{"app": "shop"}, builtin.File{
		Path: "node.yaml",
		Data: []byte("apiVersion: nodectl/v1\nfiles: [{path: '/srv/${app}.conf', content: x, restarts: ['${app}']}]"),
	})
	if err != nil {
		panic(err)
	}
	for _, task := range set {
		fmt.Println(task.ID, task.After, task.Notify)
	}
	// Output:
	// file:/srv [] []
	// file:/srv/shop.conf [file:/srv] [{service:shop.service restart}]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
