// Package parts does the bookkeeping for kinds that own only parts of something, such as some keys
// of a file or some groups of a user. A part that a task stops declaring goes back to how it was found.
package parts

import "slices"

// Part is one thing that a task manages. Its JSON is a stored format.
type Part[K comparable] struct {
	Key K `json:"key"`
	// Value is empty where the part does not exist.
	Value string `json:"value,omitempty"`
	// Leaving marks a part that a change gives back. After that change, the task no longer owns it.
	Leaving bool `json:"leaving,omitempty"`
}

// List has each key once.
type List[K comparable] []Part[K]

// Get returns the value of a key, and whether the list has that key.
func (l List[K]) Get(key K) (value string, has bool) {
	for _, part := range l {
		if part.Key == key {
			return part.Value, true
		}
	}
	return "", false
}

// Has reports whether the list has a key.
func (l List[K]) Has(key K) bool {
	_, has := l.Get(key)
	return has
}

// Owned returns the parts that are not leaving.
func (l List[K]) Owned() List[K] {
	return slices.DeleteFunc(slices.Clone(l), func(part Part[K]) bool { return part.Leaving })
}

// Without returns the parts whose keys other lacks.
func (l List[K]) Without(other List[K]) List[K] {
	return slices.DeleteFunc(slices.Clone(l), func(part Part[K]) bool { return other.Has(part.Key) })
}

// Differing returns the parts that other has too, with another value.
func (l List[K]) Differing(other List[K]) List[K] {
	return slices.DeleteFunc(slices.Clone(l), func(part Part[K]) bool {
		value, has := other.Get(part.Key)
		return !has || value == part.Value
	})
}

// Agrees reports whether two lists have the same values for the keys that both have.
func (l List[K]) Agrees(other List[K]) bool { return len(l.Differing(other)) == 0 }

// History is what the journal knows of a task's parts. All are empty for a new task.
type History[K comparable] struct {
	// Found is how the parts were before the task, and Last how it left them.
	Found, Last List[K]
}

// ToGiveBack returns the parts that the task has changed and no longer wants, with the values that it left.
func (h History[K]) ToGiveBack(wanted List[K]) List[K] {
	return h.Last.Owned().Without(wanted).Differing(h.Found)
}

// GiveBack returns the two sides of the change for one of those parts, given its value now.
// If others have changed the part since, ok is false and it is to stay as it is.
func (h History[K]) GiveBack(left Part[K], now string) (from, to Part[K], ok bool) {
	found, _ := h.Found.Get(left.Key)
	from, to = Part[K]{Key: left.Key, Value: now, Leaving: true}, Part[K]{Key: left.Key, Value: found, Leaving: true}
	return from, to, now == left.Value || now == found
}

// Extended returns Found with the parts that a change takes on, given the side that it starts from. Previous is
// what the task was last declared as. A part in it needed no change back then, so it was found as declared.
func (h History[K]) Extended(from, previous List[K]) (found List[K], extended bool) {
	taken := from.Owned().Without(h.Last.Owned())
	for i := range taken {
		if declared, has := previous.Get(taken[i].Key); has {
			taken[i].Value = declared
		}
	}
	return append(h.Found.Without(taken), taken...), len(taken) > 0
}
