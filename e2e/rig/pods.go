package rig

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"nodectl/internal/node/host"
	"nodectl/internal/remote/kube"
)

// PlayKubelets gives every pod a status, in a cluster that has no kubelet. A pod is ready unless its image is named "missing".
func (k *Kube) PlayKubelets() {
	client := kube.New(&host.Host{Kubeconfig: k.Admin.File()})
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	k.t.Cleanup(func() {
		stop()
		<-stopped
	})
	go func() {
		defer close(stopped)
		for kube.Pause(ctx, 300*time.Millisecond) == nil {
			// What fails is tried again in the next round.
			_ = client.Each(ctx, kube.Pods, kube.Query{Fields: "status.phase=Pending"}, func(pod *kube.Object) bool {
				_, _ = client.Patch(ctx, kube.Pods, pod.GetNamespace(), pod.GetName(), types.MergePatchType, statusFor(pod), "status")
				return true
			})
		}
	}()
}

func statusFor(pod *kube.Object) []byte {
	if strings.Contains(fmt.Sprint(pod.Object["spec"]), "image:missing") {
		return []byte(`{"status": {"containerStatuses": [{"name": "c", "image": "missing", "imageID": "", "ready": false, "restartCount": 0,
			"state": {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image \"missing\""}}}]}}`)
	}
	return []byte(`{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`)
}
