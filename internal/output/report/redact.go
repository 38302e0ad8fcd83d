package report

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"nodectl/state"
	"nodectl/tasks"
)

const (
	// shortestSecret spares lines such as "}" and values such as "yes", which any output may hold.
	shortestSecret = 6
	redacted       = "[secret]"
)

// Redact takes the node's secrets out of a command's output. A validator or a service may quote any file that it
// reads, so this looks for each line of each secret file, and for the value that such a line sets. Run may be nil.
func (b Builder) Redact(ctx context.Context, output string, fold *state.Fold, run *state.Run) string {
	if output == "" {
		return ""
	}
	var found []string
	for _, text := range b.secretTexts(fold, run) {
		// What is too large or no longer stored cannot be looked for.
		data, _ := b.Content.Read(ctx, text.Digest, diffLimit)
		for line := range strings.Lines(string(data)) {
			found = append(found, slices.DeleteFunc(partsOf(line), func(part string) bool {
				return len(part) < shortestSecret || !strings.Contains(output, part)
			})...)
		}
	}
	// The longest go first, or a value would leave the rest of its line standing.
	slices.SortFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range found {
		output = strings.ReplaceAll(output, secret, redacted)
	}
	return output
}

// partsOf returns a line, and what follows each kind of separator in it.
func partsOf(line string) []string {
	line = strings.TrimSpace(line)
	parts := []string{line}
	for _, separator := range []string{"=", ":", " ", "\t"} {
		if _, value, ok := strings.Cut(line, separator); ok {
			parts = append(parts, strings.Trim(value, " \t\"',;"))
		}
	}
	return parts
}

func (b Builder) secretTexts(fold *state.Fold, run *state.Run) []tasks.Text {
	var texts []tasks.Text
	add := func(task string, payload state.Payload) {
		for _, text := range viewOf(b.Decode(task, payload)).Texts {
			if text.Secrecy == tasks.Secret || text.Secrecy == "" && slices.Contains(fold.Concealed, task) {
				texts = append(texts, text)
			}
		}
	}
	for _, task := range fold.Tasks() {
		if record, err := fold.Record(task); err == nil {
			add(task, record.Last)
		}
	}
	for i := 0; run != nil && i < len(run.Steps); i++ {
		add(run.Steps[i].Task, run.Steps[i].Before)
		add(run.Steps[i].Task, run.Steps[i].After)
	}
	return texts
}
