package spec

import (
	"fmt"
	"strconv"

	"nodectl/internal/config/spec/tree"
)

// Position is a place in an input.
type Position struct {
	File         string
	Line, Column int
	// parts are the values that were merged into the one that starts here.
	parts *[]*tree.Node
}

func positionOf(n *tree.Node) Position {
	return Position{File: n.Source.Name, Line: int(n.Line), Column: int(n.Column)}
}

func positionOfAll(parts []*tree.Node) Position {
	p := positionOf(parts[0])
	p.parts = &parts
	return p
}

// Of is the place of the value under a key, or p itself if the key was not given.
func (p Position) Of(key string) Position {
	if value := p.find(key); value != nil {
		return positionOfAll([]*tree.Node{value})
	}
	return p
}

// alone returns the place without the keys that were given there.
func (p Position) alone() Position { return Position{File: p.File, Line: p.Line, Column: p.Column} }

// Has says whether the key was given.
func (p Position) Has(key string) bool { return p.find(key) != nil }

// mentions is like Has, but also true of a key without a value.
func (p Position) mentions(key string) bool { return p.parts != nil && valuesOf(*p.parts, key) != nil }

func (p Position) find(key string) *tree.Node {
	if p.parts == nil {
		return nil
	}
	for _, part := range *p.parts {
		if value := part.Outline().Get(key); value != nil {
			return value
		}
	}
	return nil
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line) + ":" + strconv.Itoa(p.Column)
}

// ProblemError is something wrong at a place. Several are joined with errors.Join.
type ProblemError struct {
	At  Position
	Err error
}

// Errorf returns a ProblemError at p.
func (p Position) Errorf(format string, args ...any) error {
	return &ProblemError{At: p, Err: fmt.Errorf(format, args...)}
}

func (p *ProblemError) Error() string {
	if p.At.File == "" {
		return p.Err.Error()
	}
	return p.At.String() + ": " + p.Err.Error()
}

func (p *ProblemError) Unwrap() error { return p.Err }

// base is what relative paths resolve against at this place.
func (p Position) base() string { return (*p.parts)[0].Source.Base }
