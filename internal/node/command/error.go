package command

// OutputError is a failure with text that helps to explain it, such as a
// command's output. The text is shown, and is kept out of the journal.
type OutputError struct {
	Err    error
	Output string
}

func (e *OutputError) Error() string { return e.Err.Error() }
func (e *OutputError) Unwrap() error { return e.Err }
