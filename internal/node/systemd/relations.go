package systemd

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Dependents returns the active units that systemd stops and restarts along with a unit, however indirectly.
func (m *Manager) Dependents(ctx context.Context, unit string) ([]string, error) {
	var found []string
	seen := map[string]bool{unit: true}
	for queue := []string{unit}; len(queue) > 0; queue = queue[1:] {
		direct, err := m.activeRelations(ctx, queue[0], "RequiredBy", "RequisiteOf", "BoundBy", "ConsistsOf", "PropagatesStopTo")
		if err != nil {
			return nil, err
		}
		for _, name := range direct {
			if !seen[name] {
				seen[name], found, queue = true, append(found, name), append(queue, name)
			}
		}
	}
	return found, nil
}

// Rivals returns the active units that starting a unit would stop: those in conflict with it, and their dependents.
func (m *Manager) Rivals(ctx context.Context, unit string) ([]string, error) {
	direct, err := m.activeRelations(ctx, unit, "Conflicts", "ConflictedBy")
	if err != nil {
		return nil, err
	}
	rivals := slices.Clone(direct)
	for _, name := range direct {
		dependents, err := m.Dependents(ctx, name)
		if err != nil {
			return nil, err
		}
		rivals = append(rivals, dependents...)
	}
	return rivals, nil
}

// Prerequisites returns the units that a unit starts after, or cannot run without.
func (m *Manager) Prerequisites(ctx context.Context, unit string) ([]string, error) {
	return m.relations(ctx, unit, "After", "Requires", "BindsTo")
}

// ServiceOf returns the service that a socket is handed to. A socket that starts a service for each connection has none.
func (m *Manager) ServiceOf(ctx context.Context, socket string) (string, error) {
	if perConnection, err := property[bool](ctx, m, socket, "Socket", "Accept"); perConnection || err != nil {
		return "", err
	}
	services, err := m.relations(ctx, socket, "Triggers")
	if len(services) == 0 {
		return "", err
	}
	return services[0], nil
}

// relations returns the units that some properties of a unit list, sorted.
func (m *Manager) relations(ctx context.Context, unit string, properties ...string) ([]string, error) {
	// The requests go out together, since each mostly waits for its answer.
	var group errgroup.Group
	lists := make([][]string, len(properties))
	for i, name := range properties {
		group.Go(func() (err error) {
			lists[i], err = property[[]string](ctx, m, unit, "Unit", name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all), nil
}

// activeRelations leaves out a unit that is still starting: it may be a job that must not be run twice.
func (m *Manager) activeRelations(ctx context.Context, unit string, properties ...string) ([]string, error) {
	names, err := m.relations(ctx, unit, properties...)
	if err != nil {
		return nil, err
	}
	statuses, err := m.Statuses(ctx, names)
	var active []string
	for _, status := range statuses {
		if status.Active == "active" || status.Active == "reloading" {
			active = append(active, status.Name)
		}
	}
	return active, err
}
