package state

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"strings"
)

// span is a stretch of events, both ends included.
type span struct{ first, last uint64 }

func extend(spans []span, seq uint64) []span {
	if n := len(spans); n > 0 && spans[n-1].last == seq-1 {
		spans[n-1].last = seq
		return spans
	}
	return append(spans, span{seq, seq})
}

func (s span) String() string {
	if s.first == s.last {
		return fmt.Sprintf("event %d", s.first)
	}
	return fmt.Sprintf("events %d to %d", s.first, s.last)
}

// chainCheck follows the sound part of the chain.
type chainCheck struct {
	seq  uint64
	hash string
	sum  hash.Hash
	gaps []span
	// unsealed is the newest stand-in that no repair's seal covers, or 0.
	unsealed uint64

	// want is a hash to look for, wantAt its event, and wantCut what unsealed was there.
	want            string
	wantAt, wantCut uint64
}

func newChainCheck(want string) *chainCheck {
	return &chainCheck{want: strings.ToLower(want), sum: sha256.New()}
}

// seal sums up the events so far.
func (c *chainCheck) seal() string { return fmt.Sprintf("%x", c.sum.Sum(nil)) }

func (c *chainCheck) add(e *Event, hash string) {
	recovery := e.recovery()
	if recovery.Gap {
		c.gaps, c.unsealed = extend(c.gaps, e.Seq), e.Seq
	} else if recovery.Seal != "" && recovery.Seal == c.seal() {
		c.unsealed = 0
	}
	c.seq, c.hash = e.Seq, hash
	fmt.Fprintln(c.sum, hash, recovery.Gap)
	if c.want != "" && strings.HasPrefix(hash, c.want) {
		c.wantAt, c.wantCut = e.Seq, c.unsealed
	}
}

func (c *chainCheck) report(v *Verdict, sound bool) {
	for _, gap := range c.gaps {
		v.add(Warning, "", "%s could not be saved by an earlier repair", gap)
	}
	switch {
	case c.want == "":
	case c.wantAt == 0 && sound:
		v.add(Damage, "", "the hash %s is not on the chain: the journal was rewritten or cut short, or the hash is another node's", c.want)
	case c.wantAt == 0:
		v.add(Damage, repairCommand, "the hash %s is not on the sound part of the chain", c.want)
	case c.wantCut != 0:
		// A stand-in takes any hash, so whoever can write one can rewrite all before it.
		v.add(Damage, "", "the hash %s is on the chain, but cannot vouch for event %d or any before it", c.want, c.wantCut)
	}
}
