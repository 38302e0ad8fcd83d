package histories

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"nodectl/internal/testing/snapshot"
)

// moment is a point that a rollback can return to.
type moment struct {
	tree    snapshot.Tree
	inForce Spec
	// attempts and edits count those made up to here.
	attempts, edits int
}

// player plays one history, and remembers what the checks need.
type player struct {
	Site
	transcript []string
	tally      map[string]int

	tree    snapshot.Tree
	inForce Spec
	// specs has each spec by its file name, and cameIn the moment before it came into force, by its serial.
	specs  map[string]Spec
	cameIn map[int]moment
	// runs has the end of each numbered run.
	runs     map[int]moment
	attempts []*attempt
	// edits counts hand edits and forgets.
	edits int
	// touched has the places that a run has changed or managed.
	touched places
	// placesOf has every place that a declared path has led to, and modeOnly those of entries that set only a mode.
	placesOf map[string]places
	modeOnly places
	// forgotten has, for the places of forgotten tasks, the value of edits just after the forget.
	forgotten map[string]int
	// overwritten are bytes that `show` has yet to be asked for.
	overwritten []loss
	// retentionIsShort is set once gc or a spec has asked to keep few specs.
	retentionIsShort bool
}

// ended is the panic that ends a history, with a failure or without.
type ended struct{ failure *Failure }

// Play plays a history and returns its first failure, or nil. It adds what happened to the tally.
func Play(site Site, history History, tally map[string]int) (failure *Failure) {
	p := &player{
		Site: site, tally: tally, specs: map[string]Spec{}, cameIn: map[int]moment{}, runs: map[int]moment{},
		touched: places{}, placesOf: map[string]places{}, modeOnly: places{}, forgotten: map[string]int{},
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case ended:
			failure = cause.failure
		default:
			panic(cause)
		}
	}()
	p.must(os.MkdirAll(site.Root+"/m", 0o755))
	p.tree = snapshot.Tree{"/m": {Type: snapshot.Folder}}
	for _, edit := range history.Found {
		if p.make(edit) {
			p.tree[edit.Path] = snapshot.Entry{Type: edit.Type}
		}
	}
	p.sync()
	p.runs[0] = p.now()
	for _, step := range history.Steps {
		p.play(step)
	}
	p.checkOverwrittenBytesComeBack()
	if len(p.runs) > 1 {
		p.succeed("verify")
	}
	return nil
}

func (p *player) play(step Step) {
	switch step.Action {
	case Apply:
		p.apply(step, step.Spec)
	case Repair:
		if p.inForce.Serial != 0 {
			p.apply(step, p.inForce)
		}
	case Rollback:
		if p.inForce.Serial != 0 {
			p.rollback(step, p.cameIn[p.inForce.Serial], "rollback")
		}
	case RollbackTo:
		if numbers := slices.Sorted(maps.Keys(p.runs)); len(numbers) > 1 {
			number := numbers[step.Pick%len(numbers)]
			p.rollback(step, p.runs[number], "rollback", "--to", strconv.Itoa(number))
		}
	case EditByHand:
		p.editByHand(*step.Edit)
	case Forget:
		p.forget(step.Pick)
	case Collect:
		p.collect(step.Keep)
	}
}

func (p *player) apply(step Step, spec Spec) {
	file := filepath.Join(p.Specs, spec.fileName())
	if _, written := p.specs[spec.fileName()]; !written {
		p.specs[spec.fileName()] = spec
		p.must(os.WriteFile(file, []byte(spec.text()), 0o644))
		p.say("cat >$SPECS/%s <<'EOF'\n%sEOF", spec.fileName(), spec.text())
	}
	if spec.KeepSpecs > 0 {
		p.shortenRetention()
	}
	before, args := p.now(), []string{"apply", "--allow-release", "-f", file}
	step.TakeBack = step.TakeBack && spec.Serial != p.inForce.Serial
	a := p.attempt(step, spec, args)
	if a.tookEffect && spec.Serial != before.inForce.Serial {
		p.cameIn[spec.Serial] = before
	}
	p.checkApply(a)
	p.remember(a)
	if a.tookEffect && a.exit == 0 && len(a.editedMeanwhile) == 0 {
		again := p.run(Command{Args: append(args, "-o", "json")})
		if diff := snapshot.Diff(p.tree, p.look()); again.Exit != 0 || decode(again).Result != "unchanged" || diff != "" {
			p.fail("a second apply had something to do", "%s%v\n%s", diff, decode(again).Changes, again.Stderr)
		}
	}
}

func (p *player) rollback(step Step, target moment, args ...string) {
	step.TakeBack = false
	a := p.attempt(step, target.inForce, args)
	a.isRollback = true
	p.checkRollback(a, target)
	p.remember(a)
}

func (p *player) forget(pick int) {
	if len(p.inForce.Entries) == 0 {
		return
	}
	name := p.inForce.Entries[pick%len(p.inForce.Entries)].Path
	// The task may have been forgotten already.
	if p.run(Command{Args: []string{"forget", "file:" + name}}).Exit == 0 {
		p.edits++
		for place := range p.placesOf[name] {
			p.forgotten[place] = p.edits
		}
	}
	p.checkNothingChanged("forget")
}

func (p *player) collect(keep int) {
	if keep == 0 {
		p.succeed("gc")
	} else {
		p.shortenRetention()
		p.succeed("gc", "--keep", strconv.Itoa(keep))
	}
	p.checkNothingChanged("gc")
}

func (p *player) shortenRetention() {
	p.checkOverwrittenBytesComeBack()
	p.retentionIsShort = true
}

func (p *player) editByHand(edit Edit) {
	if p.make(edit) {
		p.edits++
		p.sync()
	}
}

// make makes an edit, unless its place has no real folder above it. So no edit follows a symlink.
func (p *player) make(edit Edit) bool {
	now := p.tree[edit.Path]
	if p.tree[path.Dir(edit.Path)].Type != snapshot.Folder || len(edit.operations(now)) == 0 {
		return false
	}
	p.say("%s", edit.script("$ROOT", now))
	p.must(edit.make(p.Root, now))
	return true
}

func (p *player) sync() {
	if p.Sync != nil {
		p.Sync()
	}
	p.tree = p.look()
}

func (p *player) look() snapshot.Tree {
	tree, err := snapshot.Take(p.Root)
	p.must(err)
	return tree
}

func (p *player) now() moment {
	return moment{tree: p.tree, inForce: p.inForce, attempts: len(p.attempts), edits: p.edits}
}

// run runs a command and adds it to the transcript.
func (p *player) run(command Command) Result {
	words := make([]string, len(command.Args))
	for i, arg := range command.Args {
		words[i] = quote(strings.Replace(arg, p.Specs, "$SPECS", 1))
	}
	line := "$N " + strings.TrimSuffix(strings.Join(words, " "), " -o json")
	if command.KillAt > 0 {
		line = fmt.Sprintf("NODECTL_CRASH_AT=%d %s", command.KillAt, line)
	} else if command.StopAt > 0 {
		line = fmt.Sprintf("NODECTL_STOP_AT=%d %s", command.StopAt, line)
	}
	p.say("%s", line)
	result := p.Run(command)
	p.transcript[len(p.transcript)-1] += fmt.Sprintf("  # exit %d", result.Exit)
	if number := decode(result).Run; number > 0 {
		p.transcript[len(p.transcript)-1] += fmt.Sprintf(", run %d", number)
	}
	return result
}

func (p *player) succeed(args ...string) {
	if result := p.run(Command{Args: args}); result.Exit != 0 {
		p.fail(args[0]+" failed", "%s%s", result.Stdout, result.Stderr)
	}
}

// report has the keys of a run's JSON, and of status's, that the model reads.
type report struct {
	Run          int
	Result       string
	Spec         struct{ Sources []string }
	Changes      []struct{ ID, Reason string }
	Error        struct{ Message string }
	Open, Latest *report
	Stray        int
}

// decode returns an empty report for what is not JSON, as the output of a killed command.
func decode(result Result) report {
	var r report
	if json.Unmarshal([]byte(result.Stdout), &r) != nil {
		return report{}
	}
	return r
}

func (p *player) status() report {
	result := p.Run(Command{Args: []string{"status", "-o", "json"}})
	if result.Exit != 0 {
		p.say("$N status")
		p.fail("status failed", "%s%s", result.Stdout, result.Stderr)
	}
	return decode(result)
}

func (p *player) say(format string, args ...any) {
	p.transcript = append(p.transcript, fmt.Sprintf(format, args...))
}

func (p *player) must(err error) {
	if err != nil {
		p.fail("the test itself failed", "%v", err)
	}
}

func (p *player) fail(kind, format string, args ...any) {
	lines := []string{
		`set -m; umask 022; cd "$(mktemp -d)"; ROOT=$PWD/root SPECS=$PWD/specs; mkdir -p $ROOT/m $SPECS`,
		`N="$NODECTL --root $ROOT --state-dir $PWD/state"`,
	}
	if p.Mounted != nil {
		lines = []string{"# This mounts and writes under /m: run it on a throw-away node only.", "ROOT= SPECS=/specs N=nodectl; mkdir -p /m $SPECS"}
	}
	if slices.ContainsFunc(p.transcript, func(line string) bool { return strings.Contains(line, "source: tree") }) {
		for _, edit := range sourceEdits() {
			lines = append(lines, edit.script("$SPECS", snapshot.Entry{}))
		}
	}
	panic(ended{&Failure{Kind: kind, Detail: fmt.Sprintf(format, args...), Transcript: strings.Join(append(lines, p.transcript...), "\n")}})
}
