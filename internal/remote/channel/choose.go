package channel

import "github.com/blang/semver/v4"

// Choose returns the entry of one addon that a cluster is to run, or nil if none
// suits it. The entries are in the order of their channels, and of each file.
func Choose(entries []Entry, kubernetes semver.Version) *Entry {
	kubernetes.Pre, kubernetes.Build = nil, nil
	var chosen, inFile *Entry
	for i := range entries {
		entry := &entries[i]
		if entry.suits(kubernetes) {
			inFile = prefer(inFile, entry)
		}
		if i+1 == len(entries) || entries[i+1].Channel != entry.Channel {
			chosen, inFile = prefer(chosen, inFile), nil
		}
	}
	return chosen
}

func (e *Entry) suits(kubernetes semver.Version) bool {
	if e.KubernetesVersion == "" {
		return true
	}
	within, err := semver.ParseRange(e.KubernetesVersion)
	return err == nil && within(kubernetes)
}

// prefer is kops' rule: the later entry wins if its id or hash differs. Where
// neither has either, kops would keep the oldest, so the version decides instead.
func prefer(earlier, later *Entry) *Entry {
	switch {
	case earlier == nil:
		return later
	case later == nil:
		return earlier
	case later.ID != earlier.ID || later.ManifestHash != earlier.ManifestHash:
		return later
	case later.ID == "" && later.ManifestHash == "" && later.version().GT(earlier.version()):
		return later
	}
	return earlier
}

// version is zero if it is missing or unreadable.
func (e *Entry) version() semver.Version {
	version, _ := semver.ParseTolerant(e.Version)
	return version
}
