package jinja_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/config/jinja"
	"nodectl/internal/testing/templates"
)

// The outputs were recorded from Ansible, and an end-to-end test checks that they still are its own.
func TestTemplatesGiveAnsiblesBytes(t *testing.T) {
	site := templates.Open(t, "testdata")
	require.NotEmpty(t, site.Cases)
	for _, c := range site.Cases {
		output, err := site.Render(c.Template)
		require.NoError(t, err, c.Template)
		assert.Equal(t, c.Output, output, c.Template)
	}
}

func TestAnErrorNamesItsLineAndItsCause(t *testing.T) {
	site := templates.Open(t, "testdata")
	for _, c := range []struct{ template, want string }{
		{"a\n{{ prot }}", "t.j2:2: prot is undefined"},
		{"#jinja2: lstrip_blocks: True\n\n{{ hosts[2].tls }}", "t.j2:3: hosts[2].tls is undefined"},
		{"{% for h in hosts %}\n\n{% if h.tls %}{% endif %}{% endfor %}", "t.j2:3: h.tls is undefined"},
		{"{% if false %}\n{% elif missing %}{% endif %}", "t.j2:2: missing is undefined"},
		{"\n{{ broken }}", "t.j2:2: in the variable broken: missing is undefined"},
		{"\n{{ missing | mandatory('set it') }}", "t.j2:2: a mandatory value is missing"},
		{"\n\n{% include 'piece.j2' without context %}", "testdata/piece.j2:1: name is undefined"},
		{"\n{% include 'gone.j2' %}", "t.j2:2: the template that is named here is in none of testdata: gone.j2"},
		{"{% include '../jinja.go' %}", "t.j2:1: a template can name only those in its own folder"},
		{"\n{% if port %}\n\n", "t.j2:2: this statement has no endif"},
		{"{% for a in ports %}\n{% endif %}", "t.j2:2: endif does not belong"},
		{"\n{{ 'open }}\n\n", "t.j2:2: a tag that starts here is malformed"},
		{"\nlength ${#list[@]}", "t.j2:2: a tag that starts here is malformed"},
		{"\n{{ $name }}", "t.j2:2: a tag holds a character"},
		{"\n{{ name port }}", "t.j2:2: syntax error"},
		{"\n{% do ports.append(1) %}", `t.j2:2: the statement "do" is not supported`},
		{"{% set _ = ports.append(1) %}", "use a namespace"},
		{"{{ ports | random }}", `the filter "random" is not supported`},
		{"{{ lookup('env', 'HOME') }}", "lookup is undefined, and only Ansible has it"},
		// Ansible defines these, so a default would give other bytes than it does.
		{"{{ ansible_processor_vcpus | default(1) }}", "only Ansible has it"},
		{"{{ groups is defined }}", "only Ansible has it"},
		{"{{ limits.keys }}", "limits.keys names a method"},
		{"{{ name + 1 }}", "cannot apply + to text and a whole number"},
		{"{{ 2 ** 64 }}", "more than 64 bits"},
		{"#jinja2: variable_start_string: '[['\n", "only trim_blocks and lstrip_blocks"},
		{"caf\xe9", "UTF-8"},
	} {
		_, err := site.Render(c.template)
		assert.ErrorContains(t, err, c.want, c.template)
	}
}

func TestBombsAreRefusedInLittleMemory(t *testing.T) {
	site := templates.Open(t, "testdata")
	doubling := func(start, step string) string {
		return "{% set ns = namespace(v=" + start + ") %}{% for i in range(200) %}{% set ns.v = " + step + " %}{% endfor %}{{ ns.v }}"
	}
	for _, bomb := range []string{
		"{{ 'x' * 10 ** 12 }}", "{{ [1] * 10 ** 12 }}", "{{ range(10 ** 12) | length }}", "{{ 'a' | indent(10 ** 12) }}",
		"{{ ('x' * 10 ** 6) | replace('', 'y' * 10 ** 6) }}", "{{ range(10 ** 5) | join('y' * 10 ** 6) }}", "{{ [[[1]]] | to_nice_json(10 ** 7) }}",
		"{{ ('x' * 10 ** 5) | regex_replace('x', 'y' * 10 ** 6) }}", "{{ 'x' | comment(prefix_count=10 ** 12) }}", "{{ range(10 ** 5) | map('string') | map('indent', 10 ** 6, true) }}",
		"{% set r = range(10 ** 4) %}{% for a in r %}{% for b in r %}{% for c in r %}{% endfor %}{% endfor %}{% endfor %}",
		"{% set r = range(10 ** 5) | list %}{{ r | difference(r | reverse) }}",
		doubling("'x'", "ns.v ~ ns.v"), doubling("[1]", "[ns.v, ns.v]"), doubling("[1]", "ns.v + ns.v"), doubling("[1]", "[ns.v]"), doubling("'\"'", "ns.v | to_json"),
		"{% macro m() %}{{ m() }}{{ m() }}{% endmacro %}{{ m() }}",
		"{{ " + strings.Repeat("(", 2000) + "1" + strings.Repeat(")", 2000) + " }}", "{{ 1" + strings.Repeat(" + 1", 100_000) + " }}",
		strings.Repeat("{% if true %}", 50_000), strings.Repeat("x", jinja.MaxSize+1),
	} {
		var memory runtime.MemStats
		_, err := site.Render(bomb)
		runtime.ReadMemStats(&memory)
		require.Error(t, err, "%.80s", bomb)
		assert.Regexp(t, `limit|more than|at most`, err.Error(), "%.80s", bomb)
		// Sys is the most that the process has ever held.
		require.Less(t, memory.Sys, uint64(512<<20), "%.80s", bomb)
	}
}

func TestNamesListsTheOtherTemplates(t *testing.T) {
	names, complete, err := jinja.Names("t.j2", "{% extends 'a' %}{% block b %}{% if x %}{% include 'b' %}{% endif %}{% from 'c' import d %}{% endblock %}")
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "c"}, names)
	assert.True(t, complete)
	_, complete, err = jinja.Names("t.j2", "{% include tier ~ '.j2' %}")
	require.NoError(t, err)
	assert.False(t, complete)
}

func FuzzRender(f *testing.F) {
	site := templates.Open(f, "testdata")
	for _, c := range site.Cases {
		f.Add(c.Template)
	}
	f.Fuzz(func(t *testing.T, template string) {
		first, err := site.Render(template)
		if err != nil {
			require.Regexp(t, `\.j2:\d+: `, err.Error())
		}
		second, _ := site.Render(template)
		require.Equal(t, first, second)
	})
}
