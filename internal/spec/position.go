package spec

import "fmt"

// Position is a place in an input.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Problem is something wrong at a place. Several are joined with errors.Join.
type Problem struct {
	At  Position
	Err error
}

// Errorf returns a Problem at p.
func (p Position) Errorf(format string, args ...any) error {
	return &Problem{At: p, Err: fmt.Errorf(format, args...)}
}

func (p *Problem) Error() string {
	if p.At.File == "" {
		return p.Err.Error()
	}
	return p.At.String() + ": " + p.Err.Error()
}

func (p *Problem) Unwrap() error { return p.Err }
