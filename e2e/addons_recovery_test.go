//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
	"nodectl/internal/node/host"
	"nodectl/internal/remote/channel"
	"nodectl/internal/remote/kube"
	"nodectl/tasks"
	"nodectl/tasks/addon"
	"nodectl/tasks/tasktest"
)

func addonUpgradeResumesFromEveryPoint(t *testing.T, s *addonSite) {
	release := func(n int) {
		s.channel(fmt.Sprintf("id: v%d", n), addonConfigMap("same", fmt.Sprintf("v: v%d", n)), addonConfigMap(fmt.Sprint(n), ""))
	}
	release(0)
	s.apply()
	var points string
	for n := 1; ; n++ {
		release(n)
		killed := s.node.Try(fmt.Sprintf("NODECTL_CRASH_AT=%d %s", n, s.command("apply")))
		if killed.Code == 0 {
			break
		}
		require.Contains(t, killed.Stderr, "crash point: ")
		points += killed.Stderr
		if strings.Contains(killed.Stderr, "crash point: addon-") {
			s.node.Sh("rm " + s.path("channel.yaml"))
			assert.Equal(t, "applied", s.run(0, "resume").Result)
			release(n)
			s.requireSettled()
		} else {
			s.apply()
		}
		assert.Equal(t, fmt.Sprintf("kill-%d kill-same v%[1]d", n), s.kube.Kubectl("get", "-A", "configmaps", "-l", "site=kill", "-o", "jsonpath={.items[*].metadata.name} {.items[*].data.v}"))
	}
	for _, point := range []string{"addon-object", "addon-deleted", "addon-inventory", "addon-recorded"} {
		assert.Contains(t, points, point)
	}
}

func addonLeaseIsWaitedFor(t *testing.T, s *addonSite) {
	lock := kube.Lock{Namespace: "kube-system", Name: "nodectl-addons", Holder: "other-node", Duration: 4 * time.Second, Patience: time.Second}
	client := kube.New(&host.Host{Kubeconfig: s.kube.Admin.File()})
	s.inline("", addonConfigMap("a", ""))

	var waiter *rig.Process
	require.NoError(t, client.WithLock(t.Context(), lock, func(held context.Context) {
		waiter = s.node.Start("sh", "-c", s.command("apply"))
		rig.Eventually(t, time.Minute, func() error {
			if !strings.Contains(waiter.Output(), "waiting for another node") {
				return fmt.Errorf("it said only %q", waiter.Output())
			}
			return nil
		})
		// This outlasts the Lease unless it is renewed.
		rival := lock
		rival.Holder, rival.Patience = "third-node", 5*time.Second
		assert.ErrorContains(t, client.WithLock(t.Context(), rival, func(context.Context) {}), "other-node holds it")
		assert.NoError(t, held.Err())
		assert.Empty(t, s.writes())
	}))
	require.NoError(t, waiter.Wait().Err())
	assert.Empty(t, s.get("lease/nodectl-addons", ".spec.holderIdentity"))

	// A holder whose Lease is taken stops, and one that has died is outwaited whatever its clock said.
	require.NoError(t, client.WithLock(t.Context(), lock, func(held context.Context) {
		s.kubectl(`patch lease nodectl-addons -p {"spec":{"holderIdentity":"dead","leaseDurationSeconds":1,"renewTime":"2999-01-01T00:00:00.000000Z"}}`)
		<-held.Done()
		assert.ErrorContains(t, context.Cause(held), "the Lease was lost")
	}))
	s.inline("", addonConfigMap("b", ""))
	assert.Contains(t, s.says(0, "apply"), "dead")
}

// The two nodes differ in nothing but their host names, as clones of one image do.
func addonLeaseTellsHostsApart(t *testing.T, s *addonSite) {
	other := newAddonSite(t, s.kube, rig.NewNode(t, rig.InNetwork(s.kube.Network), rig.Named("other")), s.name, "system:masters")
	s.inline("", addonConfigMap("a", ""))
	other.inline("", addonConfigMap("a", ""))

	// This node dies with the Lease, which is then made to outlast the test.
	for n, died := 1, ""; !strings.Contains(died, "crash point: addon-"); n++ {
		died = s.node.Try(fmt.Sprintf("rm -rf %s; NODECTL_CRASH_AT=%d %s", s.path("state"), n, s.command("apply"))).Stderr
		require.Contains(t, died, "crash point: ")
	}
	s.kubectl(`patch lease nodectl-addons -p {"spec":{"leaseDurationSeconds":600}}`)
	holder, before := s.get("lease/nodectl-addons", ".spec.holderIdentity"), s.writes()
	assert.Regexp(t, "^"+s.node.Name+"_", holder)

	waiter := other.node.Start("sh", "-c", other.command("apply"))
	rig.Eventually(t, 30*time.Second, func() error {
		if !strings.Contains(waiter.Output(), holder) {
			return fmt.Errorf("it said only %q", waiter.Output())
		}
		return nil
	})
	assert.Equal(t, before, s.writes())

	// The holder need not wait for itself, and then lets the other in.
	assert.NotContains(t, s.says(0, "resume"), "waiting")
	require.NoError(t, waiter.Wait().Err())
	other.requireSettled()
}

// forwardOnly undoes as nodectl does for cluster work: it finishes the change,
// and then releases the addon as `rollback --cluster --allow-release` would.
type forwardOnly struct {
	*addon.Kind
	want tasks.Desired
}

func (k forwardOnly) Apply(ctx context.Context, ops []tasks.Op) []error {
	op := ops[0]
	if to, _ := json.Marshal(op.To); strings.Contains(string(to), `"work"`) {
		return k.Kind.Apply(ctx, ops)
	}
	if errs := k.Kind.Apply(ctx, []tasks.Op{{ID: op.ID, From: op.To, To: op.From}}); errs[0] != nil {
		return errs
	}
	past := tasktest.Past{AsFound: op.To, AsLeft: op.From}
	seen := k.Observe(ctx, []tasks.Subject{{ID: op.ID, Former: k.want, Past: past}})[0]
	change, err := k.Release(tasks.Situation{ID: op.ID, Observed: seen.State, Past: past, Previous: k.want, Rollback: true, MayUninstall: true})
	if err != nil {
		return []error{err}
	}
	return k.Kind.Apply(ctx, []tasks.Op{{ID: op.ID, From: seen.State, To: change.To}})
}

func addonKindConforms(t *testing.T, s *addonSite) {
	kubeconfig, cases := s.kube.Admin.File(), 0
	tasktest.Run(t, func(t *testing.T) tasktest.Case {
		cases++
		site := &addonSite{t: t, kube: s.kube.For(t), name: fmt.Sprint("conformance", cases)}
		h := tasktest.NewHost(t)
		h.Offline, h.Kubeconfig = false, kubeconfig
		first := site.expand(addonConfigMap("a", "v: x"))
		manifest := h.Content.Add([]byte(manifestOf(first, site.expand(addonDaemonSet("a", "")))))
		want := &addon.Addon{Entries: []channel.Entry{{ID: "v1", Manifest: manifest}}}
		client := kube.New(h)
		return tasktest.Case{
			Kind: forwardOnly{Kind: addon.New(h), want: want}, Host: h, ID: addon.ID(site.name), Want: want,
			Interrupt: func(*testing.T, tasks.Op) { site.kube.Apply(first, "--server-side", "--field-manager=kops") },
			Snapshot: func(t *testing.T) string {
				var lists []string
				for _, path := range []string{"/api/v1/configmaps", "/apis/apps/v1/daemonsets", "/api/v1/namespaces"} {
					var list struct {
						Items []struct {
							Metadata struct{ Name, UID, Annotations any }
							Data     any
						}
					}
					require.NoError(t, client.GetJSON(t.Context(), path, &list))
					lists = append(lists, fmt.Sprint(list))
				}
				return strings.Join(lists, "\n")
			},
		}
	})
}
