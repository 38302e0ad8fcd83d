package tasks

// Independent is a Kind that may be observed while other kinds are. That saves time where its Observe has much to work out.
type Independent interface {
	// ObservesIndependently promises that Observe starts no process, and shares nothing unguarded with another kind.
	ObservesIndependently()
}
