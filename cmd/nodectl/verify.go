package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"nodectl/internal/control/env"
	"nodectl/internal/control/query"
	"nodectl/internal/control/runner"
	"nodectl/internal/output/report"
	"nodectl/state"
)

// verification is the result of verify. After a repair, the verdict is on the repaired folder.
type verification struct {
	Command string `json:"command"`
	Sound   bool   `json:"sound"`
	*state.Verdict
	Repair *state.Repaired `json:"repair,omitempty"`
}

func (a *app) verifyCommand() *cobra.Command {
	var head string
	var repair bool
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the journal and stored content, or repair them",
		Long: `Check the journal's pages and hash chain, the state derived from it, and all stored
content. Exit 1 on damage. Runs wait meanwhile.

--repair keeps the damaged files, saves every event that can be saved and records
what was lost. It does not touch the node. What nodectl can no longer prove to be
its own, it will neither delete nor put back.`,
		Example: `  nodectl verify
  nodectl verify --head "$hash_from_the_log_server"
  nodectl verify --repair`,
		Args: noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) (err error) {
			if cmd.Flags().Changed("head") && (len(head) < 12 || len(head) > 64 || strings.Trim(head, "0123456789abcdefABCDEF") != "") {
				return errors.New("--head takes a hash of 64 hex digits, or its first 12 or more")
			}
			actor, result := a.options.Actor, verification{Command: cmd.Name()}
			how := state.Inspection{
				Head: head, Needs: query.Needs(cmd.Context(), e), Wait: a.options.LockTimeout,
				Holder: fmt.Sprintf("`nodectl verify` (pid %d, user %s)", os.Getpid(), actor.User),
			}
			if repair {
				result.Repair, result.Verdict, err = runner.New(e).RepairJournal(cmd.Context(), how)
			} else {
				result.Verdict, err = e.Reader.Verify(cmd.Context(), how)
			}
			if err != nil {
				return err
			}
			result.Sound = !result.Damaged()
			if !result.Sound {
				a.exit = exitRefused
			}
			return show(a, result, result.print)
		}),
	}
	cmd.Flags().StringVar(&head, "head", "", "check that `HASH`, which a run logged, is on the chain")
	cmd.Flags().BoolVar(&repair, "repair", false, "make a damaged state folder usable again")
	return cmd
}

func (v verification) print(p *report.Printer) {
	if v.Repair != nil {
		printRepair(p, v.Repair)
	}
	for _, finding := range v.Findings {
		p.Say(string(finding.Grade) + ": " + finding.Message)
		if finding.Next != "" {
			p.Say("  next: " + finding.Next)
		}
	}
	switch {
	case !v.Sound:
		p.Say("The state folder did not pass.")
	case v.Events == 0:
		p.Say("Nothing has been recorded yet.")
	default:
		p.Say(fmt.Sprintf("The journal is sound. Events: %d. Pieces of content: %d (%s).", v.Events, v.Pieces, byteSize(v.Bytes)))
		p.Say("Head: " + v.Head)
		if v.HeadAt != 0 {
			p.Say(fmt.Sprintf("The hash given is that of event %d.", v.HeadAt))
		}
	}
}

func printRepair(p *report.Printer, r *state.Repaired) {
	for _, finding := range r.Found {
		p.Say("found: " + finding.Message)
	}
	if r.Rebuilt {
		p.Say(fmt.Sprintf("The database was rebuilt. Events saved: %d. Events lost: %d.", r.SavedEvents, r.LostEvents))
	}
	if r.KeptIn != "" {
		p.Say("The damaged files are kept in " + r.KeptIn + ". They may hold secrets; delete them when you no longer need them.")
	}
	if r.Disowned {
		p.Say("nodectl no longer knows all that it owned. The next apply takes tasks on as it finds them, and deletes nothing that it made before.")
	}
	if r.Paused != "" {
		p.Say("The timer is paused: " + r.Paused + ". Run `nodectl plan -f SPEC`, `nodectl apply -f SPEC`, then `nodectl unpause`.")
	}
}
