package builtin_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

// noteKind keeps short texts in /notes. The task note:NAME is the file /notes/NAME.
type noteKind struct {
	tasks.Codec[*note, *noteState]
	host *tasks.Host
}

// note is what a task asks for.
type note struct {
	Text tasks.Digest `json:"text"`
}

// noteState is a note as it is, or is to be. Text is empty if there is none.
type noteState struct {
	Text tasks.Digest `json:"text,omitempty"`
}

func (n *note) Content() []tasks.Digest { return []tasks.Digest{n.Text} }

func (n *note) Diff(s tasks.Situation) (tasks.Change, error) {
	return changeOf(s.Observed, &noteState{Text: n.Text}, "the spec has another text"), nil
}

func (*noteKind) Release(s tasks.Situation) (tasks.Change, error) {
	return changeOf(s.Observed, s.Past.Found(), "it left the spec"), nil
}

func changeOf(from, to tasks.State, reason string) tasks.Change {
	change := tasks.Change{Action: tasks.Update, Reason: reason, To: to}
	switch {
	case from.Same(to):
		return tasks.Change{}
	case from.View().Absent:
		change.Action = tasks.Create
	case to.View().Absent:
		change.Action = tasks.Delete
	}
	return change
}

func (s *noteState) Same(other tasks.State) bool { return s.Text == other.(*noteState).Text }

func (s *noteState) Content() []tasks.Digest {
	if s.Text == "" {
		return nil
	}
	return []tasks.Digest{s.Text}
}

func (s *noteState) View() tasks.View {
	if s.Text == "" {
		return tasks.View{Absent: true}
	}
	return tasks.View{Texts: []tasks.Text{{Name: "text", Digest: s.Text}}}
}

func (*noteKind) Name() string { return "note" }

func (k *noteKind) path(id tasks.ID) string { return filepath.Join(k.host.Root, "notes", id.Name()) }

func (k *noteKind) Observe(_ context.Context, subjects []tasks.Subject) []tasks.Observation {
	seen := make([]tasks.Observation, len(subjects))
	for i, subject := range subjects {
		switch text, err := os.ReadFile(k.path(subject.ID)); {
		case err == nil:
			// The text is added to the store, so that an undo can bring it back.
			seen[i].State = &noteState{Text: k.host.Content.Add(text)}
		case errors.Is(err, fs.ErrNotExist):
			seen[i].State = &noteState{}
		default:
			seen[i].Err = err
		}
	}
	return seen
}

func (k *noteKind) Apply(ctx context.Context, ops []tasks.Op) []error {
	errs := make([]error, len(ops))
	for i, op := range ops {
		path := k.path(op.ID)
		// A change must be durable before Apply returns.
		errs[i] = errors.Join(k.write(ctx, path, op.To.(*noteState)), syncPath(filepath.Dir(path)))
	}
	return errs
}

// write does not depend on what is at path, so it also finishes or undoes a write that a crash cut short.
func (k *noteKind) write(ctx context.Context, path string, to *noteState) error {
	if to.Text == "" {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	text, err := k.host.Content.Read(ctx, to.Text, 1<<20)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(path, text, 0o644), syncPath(path))
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func TestNoteConforms(t *testing.T) {
	tasktest.Run(t, func(t *testing.T) tasktest.Case {
		h := tasktest.NewHost(t)
		if err := os.Mkdir(filepath.Join(h.Root, "notes"), 0o755); err != nil {
			t.Fatal(err)
		}
		kind := &noteKind{host: h}
		return tasktest.Case{
			Kind: kind, Host: h, ID: "note:hello", Want: &note{Text: h.Content.Add([]byte("Hello"))},
			Snapshot: tasktest.Tree(h.Root),
			NewKind:  func() tasks.Kind { return &noteKind{host: h} },
			Interrupt: func(t *testing.T, op tasks.Op) {
				if err := os.WriteFile(kind.path(op.ID), []byte("He"), 0o644); err != nil {
					t.Fatal(err)
				}
			},
		}
	})
}
