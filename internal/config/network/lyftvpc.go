package network

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"nodectl/internal/config/network/lyftvpc"
	"nodectl/internal/remote/awsclient"
)

func (x *expansion) addLyftVPC(ctx context.Context) error {
	cluster := x.spec.Cluster
	at, groups := cluster.Networking.At, cluster.Networking.LyftVPC.SecurityGroupIDs
	switch {
	case len(groups) > 0:
	case cluster.NetworkID == "":
		return at.Errorf("lyftvpc looks up security groups in the cluster's VPC; set cluster.networkID, or securityGroupIDs")
	case x.host.NoNetwork:
	case x.host.Offline && os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT") == "":
		// This machine's groups are not those of the node that the root will become.
		x.host.Diagnostics.MarkVolatile()
		present, _ := x.fs.ReadFile(lyftvpc.ConfigPath)
		if groups = lyftvpc.GroupIDs(present); len(groups) == 0 {
			x.host.Diagnostics.Warn(lyftvpc.ConfigPath + " is left to the first live run, which knows the instance's security groups; to write it now, set securityGroupIDs")
			return nil
		}
	default:
		var err error
		if groups, err = x.instanceGroups(ctx, cluster.NetworkID); err != nil {
			return at.Errorf("%w", err)
		}
	}
	config, err := lyftvpc.Config(cluster, groups)
	if err == nil {
		x.spec.Files = append(x.spec.Files, config)
	}
	return err
}

// instanceGroups returns the IDs of this instance's security groups. Metadata gives only their names.
func (x *expansion) instanceGroups(ctx context.Context, vpc string) ([]string, error) {
	x.host.Diagnostics.MarkVolatile()
	listed, err := x.fetch.AWS().Metadata(ctx, "security-groups")
	if err != nil {
		return nil, err
	}
	if listed == "" { // An empty filter would match every group.
		return nil, fmt.Errorf("instance metadata lists no security group for %s", vpc)
	}
	// A line is one name, which may hold spaces. Only if no group has that name is it taken as several.
	lines := strings.FieldsFunc(listed, func(r rune) bool { return r == '\n' || r == '\r' })
	candidates := slices.Concat(lines, strings.Fields(listed))
	slices.Sort(candidates)
	groups, err := x.fetch.AWS().SecurityGroups(ctx, vpc, slices.Compact(candidates))
	if err != nil {
		return nil, err
	}
	var ids, unknown []string
	for _, line := range lines {
		found := groupsNamed(groups, line)
		if len(found) == 0 {
			found = groupsNamed(groups, strings.Fields(line)...)
		}
		if len(found) == 0 {
			unknown = append(unknown, line)
		}
		ids = append(ids, found...)
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("%s has no security group named %q; check cluster.networkID", vpc, lines)
	}
	if len(unknown) > 0 {
		x.host.Diagnostics.Warn(fmt.Sprintf("%s has no security group named %q, so pods get only the instance's other groups", vpc, unknown))
	}
	return ids, nil
}

// groupsNamed matches exactly, where EC2's filter takes * as a wildcard.
func groupsNamed(groups []awsclient.SecurityGroup, names ...string) []string {
	var ids []string
	for _, group := range groups {
		if slices.Contains(names, group.Name) {
			ids = append(ids, group.ID)
		}
	}
	return ids
}
