package command

import "strings"

const outputLimit = 16 << 10

// tail keeps the end of what is written to it, where the reason for a failure usually is.
type tail struct {
	kept []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.kept = append(t.kept, p...)
	if excess := len(t.kept) - outputLimit; excess > 0 {
		t.kept, t.cut = t.kept[:copy(t.kept, t.kept[excess:])], true
	}
	return len(p), nil
}

func (t *tail) String() string {
	text := strings.ReplaceAll(strings.ToValidUTF8(string(t.kept), "?"), "\r\n", "\n")
	text = strings.TrimRight(text, "\r\n")
	if t.cut {
		return "..." + text
	}
	return text
}
