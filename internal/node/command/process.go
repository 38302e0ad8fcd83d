package command

import (
	"bytes"
	"crypto/rand"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// MarkVariable is the environment variable that holds a Mark.
const MarkVariable = "NODECTL_COMMAND_ID"

// A Mark is a random ID in a program's environment. The program's children
// inherit it, so it finds them even when nobody knows their process IDs.
type Mark string

// NewMark returns a mark that no process has yet.
func NewMark() Mark { return Mark(rand.Text()) }

func (m Mark) assignment() string { return MarkVariable + "=" + string(m) }

// Kill ends the processes that have the mark, and their descendants. It reports whether there were any.
func (m Mark) Kill() bool { return kill(func(p process) bool { return p.has(m) }) }

// process is a line of /proc/PID/stat.
type process struct {
	pid, parent, session int
	// started counts clock ticks since the boot. With pid, it identifies a process.
	started string
	zombie  bool
}

func readProcess(pid int) (process, bool) {
	line, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The program's name comes before these fields, in brackets, and may hold any character.
	fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
	const state, parent, session, started = 0, 1, 3, 19
	if err != nil || len(fields) <= started {
		return process{}, false
	}
	p := process{pid: pid, started: fields[started], zombie: fields[state] == "Z"}
	p.parent, _ = strconv.Atoi(fields[parent])
	p.session, _ = strconv.Atoi(fields[session])
	return p, true
}

// otherProcesses lists the running processes, except this one.
func otherProcesses() []process {
	entries, _ := os.ReadDir("/proc")
	var all []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		if p, ok := readProcess(pid); ok && !p.zombie {
			all = append(all, p)
		}
	}
	return all
}

func (p process) has(mark Mark) bool {
	environment, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/environ")
	return slices.Contains(strings.Split(string(environment), "\x00"), mark.assignment())
}

// killTimeout bounds the wait for killed processes. One that takes longer is stuck
// in the kernel, and will run none of its own code again.
const killTimeout = 5 * time.Second

// kill ends the chosen processes and their descendants, and waits until they
// are gone. It reports whether there were any.
func kill(chosen func(process) bool) bool {
	// A descendant loses its parent when that is killed, so victims are remembered by their start times.
	victims := map[int]string{}
	for deadline := time.Now().Add(killTimeout); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		found := withDescendants(otherProcesses(), func(p process) bool { return victims[p.pid] == p.started || chosen(p) })
		if len(found) == 0 {
			break
		}
		for _, p := range found {
			victims[p.pid] = p.started
			_ = syscall.Kill(p.pid, syscall.SIGKILL) // It may have ended already.
		}
	}
	return len(victims) > 0
}

// withDescendants returns the chosen processes and all that descend from them, parents first.
func withDescendants(all []process, chosen func(process) bool) []process {
	var found []process
	children := map[int][]process{}
	for _, p := range all {
		if chosen(p) {
			found = append(found, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(found); i++ { // The list grows.
		found = append(found, children[found[i].pid]...)
	}
	return found
}

func killSession(session int) bool { return kill(func(p process) bool { return p.session == session }) }
