package content

import "maps"

// worthUnloading is so much content that reading it back from the disk is a lesser cost than holding it.
const worthUnloading = 32 << 20

// heldBeside is about what a piece keeps in memory besides its bytes: its key, and the rest of its entry in a spec.
const heldBeside = 250

// unload frees the memory that content no longer needs once it is on disk. Only the holder
// of the run lock can rely on it staying there.
func (s *Store) unload(justStored []Digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for link := &s.unsorted; *link != nil; {
		if _, isStored := s.index[(*link).digest]; isStored {
			*link = (*link).earlier
		} else {
			link = &(*link).earlier
		}
	}
	size := 0
	for _, digest := range justStored {
		size += len(s.memory[digest]) + heldBeside
	}
	if size < worthUnloading {
		return
	}
	for _, digest := range justStored {
		delete(s.memory, digest)
	}
	// A map does not shrink.
	s.memory = maps.Collect(maps.All(s.memory))
}
