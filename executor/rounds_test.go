package executor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"nodectl/planner"
	"nodectl/tasks"
)

// roundsOf reads actions such as "a after:b uses:c interrupts:d", and returns their rounds as "a b, c".
func roundsOf(lines ...string) string {
	var actions []*action
	for _, line := range lines {
		words := strings.Fields(line)
		a := &action{Bill: &planner.Bill{Payment: tasks.Payment{Target: tasks.ID(words[0])}}}
		for _, word := range words[1:] {
			key, other, _ := strings.Cut(word, ":")
			list := map[string]*[]tasks.ID{"after": &a.After, "uses": &a.Uses, "interrupts": &a.Interrupts}[key]
			*list = append(*list, tasks.ID(other))
		}
		actions = append(actions, a)
	}
	var rounds []string
	for _, round := range inRounds(actions) {
		var names []string
		for _, a := range round {
			names = append(names, string(a.Target))
		}
		rounds = append(rounds, strings.Join(names, " "))
	}
	return strings.Join(rounds, ", ")
}

func TestCoupledActionsTakeTurns(t *testing.T) {
	for want, actions := range map[string][]string{
		"a b":                {"a interrupts:target", "b interrupts:target after:idle"},
		"db other, app":      {"app after:db", "db", "other"},
		"socket, service":    {"service", "socket uses:service interrupts:service"},
		"ssh, sshd":          {"ssh", "sshd uses:ssh"},
		"ping, pong, last":   {"last after:ping after:pong", "ping after:pong", "pong after:ping"},
		"tcp, udp, listener": {"listener", "tcp uses:listener interrupts:listener after:udp", "udp uses:listener interrupts:listener"},
	} {
		require.Equal(t, want, roundsOf(actions...))
	}
}

func TestRoundsAreBounded(t *testing.T) {
	var actions []string
	for i := range 2*actionsAtOnce + 1 {
		actions = append(actions, fmt.Sprint(i))
	}
	var sizes []int
	for round := range strings.SplitSeq(roundsOf(actions...), ", ") {
		sizes = append(sizes, len(strings.Fields(round)))
	}
	require.Equal(t, []int{actionsAtOnce, actionsAtOnce, 1}, sizes)
}
