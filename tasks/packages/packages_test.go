package packages

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/node/pkgmanager"
	"nodectl/tasks"
	"nodectl/tasks/tasktest"
)

// fakeManager lets the suite run without root. The real ones are tested end to end.
// Its repository has app 2, which needs lib. A package's file holds its name and version.
type fakeManager struct {
	installed map[string]pkgmanager.Package
	// lost means that no file of an installed package can be had.
	lost bool
}

func (m *fakeManager) Installed(context.Context) (pkgmanager.Inventory, error) {
	return pkgmanager.Inventory{Packages: maps.Clone(m.installed), Suffix: ":native"}, nil
}

func (m *fakeManager) Describe(ctx context.Context) (pkgmanager.Inventory, error) {
	return m.Installed(ctx)
}
func (*fakeManager) CanHold() error    { return nil }
func (*fakeManager) Extension() string { return ".fake" }

func (*fakeManager) Removable(context.Context, []string) ([]string, error) { return nil, nil }
func (*fakeManager) Owned(context.Context) ([]string, error)               { return nil, nil }

func (*fakeManager) Inspect(_ context.Context, path string) (pkgmanager.Package, error) {
	data, err := os.ReadFile(path)
	name, version, _ := strings.Cut(string(data), " ")
	return pkgmanager.Package{Name: name, Version: version}, err
}

func (*fakeManager) Resolve(_ context.Context, _ string, request pkgmanager.Request) ([]pkgmanager.Package, error) {
	if len(request.Remove) > 0 {
		return []pkgmanager.Package{{Name: "app"}}, nil
	}
	return []pkgmanager.Package{{Name: "app", Version: "2"}, {Name: "lib", Version: "2"}}, nil
}

func (*fakeManager) Download(_ context.Context, dir string, packages []pkgmanager.Package) (paths []string, err error) {
	for _, p := range packages {
		paths = append(paths, filepath.Join(dir, p.String()))
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, p.String()), []byte(p.String()), 0o600))
	}
	return paths, err
}

func (m *fakeManager) Recover(ctx context.Context, dir string, p pkgmanager.Package) (string, error) {
	if m.lost {
		return "", errors.New("it is gone")
	}
	paths, err := m.Download(ctx, dir, []pkgmanager.Package{p})
	return paths[0], err
}

func (m *fakeManager) Commit(_ context.Context, _ string, change pkgmanager.Change) ([]string, error) {
	for _, p := range change.Packages {
		if p.Installed() && p.Version != m.installed[p.Name].Version {
			path, err := change.Path(p)
			if data, _ := os.ReadFile(path); err != nil || string(data) != p.String() {
				return nil, fmt.Errorf("the file of %s was not stored: %w", p, err)
			}
		}
		if m.installed[p.Name] = (pkgmanager.Package{Name: p.Name, Version: p.Version, Held: p.Held, Auto: p.Auto}); !p.Installed() {
			delete(m.installed, p.Name)
		}
	}
	return nil, nil
}

func newCase(t *testing.T, m *fakeManager, want *Desired) tasktest.Case {
	h := tasktest.NewHost(t)
	h.Offline = false
	t.Setenv("TMPDIR", t.TempDir())
	newKind := func() tasks.Kind {
		return &kind{host: h, manager: func() (pkgmanager.Manager, error) { return m, nil }}
	}
	return tasktest.Case{
		Kind: newKind(), NewKind: newKind, Host: h, ID: "package:app", Want: want,
		Snapshot: func(*testing.T) string { return fmt.Sprintf("%#v", m.installed) },
	}
}

func oldNode() map[string]pkgmanager.Package {
	return map[string]pkgmanager.Package{"app": {Name: "app", Version: "1"}, "lib": {Name: "lib", Version: "1", Auto: true}}
}

func TestConformance(t *testing.T) {
	for name, want := range map[string]*Desired{"installed": {}, "upgraded": {Version: "2", Hold: new(true)}, "removed": {Absent: true}, "held": {Hold: new(true)}} {
		t.Run(name, func(t *testing.T) {
			tasktest.Run(t, func(t *testing.T) tasktest.Case {
				m := &fakeManager{installed: oldNode()}
				if name == "installed" {
					clear(m.installed)
				}
				c := newCase(t, m, want)
				c.Interrupt = func(*testing.T, tasks.Op) {
					m.installed["app"] = pkgmanager.Package{Name: "app", Version: "2", Broken: true}
				}
				if name == "held" {
					c.Interrupt = nil
				}
				return c
			})
		})
	}
}

func TestAChangeThatCannotBeUndoneNeedsLeave(t *testing.T) {
	for _, irreversible := range []bool{false, true} {
		want := &Desired{Version: "2", Irreversible: irreversible}
		c := newCase(t, &fakeManager{installed: oldNode(), lost: true}, want)
		joining := &tasks.Joining{Parts: []tasks.Part{{ID: c.ID, Past: tasktest.Past{}, Want: want, Change: tasks.Change{Action: tasks.Update}}}}
		if err := c.Kind.(tasks.Joint).Join(t.Context(), joining); irreversible {
			require.NoError(t, err)
			assert.Contains(t, joining.Parts[0].Change.Warnings[0], "cannot be undone")
		} else {
			require.ErrorContains(t, err, "irreversible: true")
		}
	}
}

func TestVersions(t *testing.T) {
	for pattern, want := range map[string]bool{"1:2.3-4": true, "2.3-4": true, "2.3": true, "2.*": true, "2": false, "2.3-5": false, "2:2.3-4": false} {
		assert.Equal(t, want, (&Desired{Version: pattern}).accepts(pkgmanager.Package{Version: "1:2.3-4"}), pattern)
	}
}
