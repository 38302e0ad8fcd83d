package command

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"
)

// A command outlives a nodectl that is killed, and the next run would start a second copy beside it.
// So each running command has a record in the state folder, named by its Mark.
//
// Records are not synced, because a power cut ends the commands too. A record that cannot
// be written does not stop its command, because an undo must work on a full disk.

type recordFolderKey struct{}

// record identifies the first process of a command, which leads the command's session.
type record struct {
	Boot    string `json:"boot"`
	PID     int    `json:"pid"`
	Started string `json:"started"`
}

// Supervise ends the commands that a killed run has left running. It returns a context
// under which commands are recorded for the next call. The caller must hold the run lock.
func Supervise(ctx context.Context, stateDir string, log zerolog.Logger) context.Context {
	folder := filepath.Join(stateDir, "commands")
	files, _ := os.ReadDir(folder) // It is missing until a command has run.
	for _, file := range files {
		path := filepath.Join(folder, file.Name())
		if session, found := leftoverSession(path); found && killSession(session) {
			log.Warn().Msgf("ended a command that an interrupted run had left running (pid %d)", session)
		}
		_ = os.Remove(path)
	}
	return context.WithValue(ctx, recordFolderKey{}, folder)
}

// Supervised reports whether a context is that of a run, which holds the run lock.
func Supervised(ctx context.Context) bool { return ctx.Value(recordFolderKey{}) != nil }

// leftoverSession finds the session of a recorded command, if any of it is still running.
// The number alone is not enough, since the kernel may have given it to another process.
func leftoverSession(path string) (int, bool) {
	var leader record
	data, _ := os.ReadFile(path)
	// The record is empty if nodectl was killed just as the command started.
	known := json.Unmarshal(data, &leader) == nil
	if known && leader.Boot != bootID() {
		return 0, false
	}
	mark := Mark(filepath.Base(path))
	for _, p := range otherProcesses() {
		if known && p.session != leader.PID {
			continue
		}
		if p.pid == leader.PID && p.started == leader.Started || p.has(mark) {
			return p.session, true
		}
	}
	return 0, false
}

// recordFile is the path of a running command's record, or empty outside Supervise.
type recordFile string

// createRecord writes an empty record for a command that is about to start.
func createRecord(ctx context.Context, mark Mark) recordFile {
	folder, supervised := ctx.Value(recordFolderKey{}).(string)
	if !supervised {
		return ""
	}
	path := filepath.Join(folder, string(mark))
	if os.MkdirAll(folder, 0o700) != nil || os.WriteFile(path, nil, 0o600) != nil {
		return ""
	}
	return recordFile(path)
}

// setLeader completes the record, so that a command is found even if it clears its environment.
func (f recordFile) setLeader(pid int) {
	if f == "" {
		return
	}
	if leader, ok := readProcess(pid); ok {
		data, _ := json.Marshal(record{Boot: bootID(), PID: pid, Started: leader.started})
		_ = os.WriteFile(string(f), data, 0o600)
	}
}

func (f recordFile) remove() {
	if f != "" {
		_ = os.Remove(string(f))
	}
}

func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}
