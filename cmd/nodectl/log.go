package main

import (
	"fmt"
	"io"
	"os"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/coreos/go-systemd/v22/journal"
	"github.com/rs/zerolog"
	"github.com/rs/zerolog/journald"

	"nodectl/internal/output/report"
)

// logger writes to standard error or, under systemd, to journald with its fields.
func (a *app) logger() zerolog.Logger {
	var out io.Writer = zerolog.ConsoleWriter{
		Out: zerolog.SyncWriter(lenient{a.stderr}), NoColor: true,
		PartsOrder: []string{zerolog.LevelFieldName, zerolog.MessageFieldName},
		FormatLevel: func(level any) string {
			if level == zerolog.LevelWarnValue {
				return "warning:"
			}
			return ""
		},
		FormatMessage: func(message any) string { return report.Line(fmt.Sprint(message)) },
	}
	if toJournal, _ := journal.StderrIsJournalStream(); toJournal && a.stderr == os.Stderr {
		out = journald.NewJournalDWriter()
	}
	level, underSystemd := zerolog.InfoLevel, os.Getenv("NOTIFY_SOCKET") != ""
	if a.quiet {
		level = zerolog.WarnLevel
	} else if a.verbose {
		level = zerolog.DebugLevel
	}
	if !underSystemd {
		return zerolog.New(out).Level(level)
	}
	// Every step becomes the unit's status text, even those that are not logged.
	return zerolog.New(out).Hook(zerolog.HookFunc(func(event *zerolog.Event, at zerolog.Level, message string) {
		notifyStatus(message)
		if at < level {
			event.Discard()
		}
	}))
}

// notifyStatus sets what `systemctl status` shows. Outside systemd it does nothing.
func notifyStatus(text string) { _, _ = daemon.SdNotify(false, "STATUS="+report.Line(text)) }

// notifyReady tells systemd that a unit of Type=notify has started.
func notifyReady() { _, _ = daemon.SdNotify(false, daemon.SdNotifyReady) }

// lenient drops write errors: losing the terminal must not stop a run.
type lenient struct{ io.Writer }

func (w lenient) Write(p []byte) (int, error) {
	_, _ = w.Writer.Write(p)
	return len(p), nil
}
