package templates

import (
	"math/rand/v2"
	"strings"
)

// grammar lists what each symbol may become, separated by semicolons. Its first choices end the recursion.
// It pays no heed to types and adds no brackets, so that precedence and misuse are tried too.
var grammar = map[rune]string{
	// A template, its white space, and the marks that trim that.
	'Ⓣ': "{{Ⓜ Ⓔ Ⓜ}};{{ Ⓔ }};{{ Ⓔ }};{{ Ⓔ }};Ⓦ{{Ⓜ Ⓐ Ⓜ}}ⓌⓉ;Ⓦ{%Ⓟ if Ⓔ Ⓟ%}ⓌⓉⓌ{%Ⓟ else Ⓟ%}Ⓦ{%Ⓟ endif Ⓟ%}Ⓦ;Ⓦ{#Ⓟ c Ⓟ#}ⓌⓉ;" +
		"Ⓦ{%Ⓟ for item in Ⓛ Ⓟ%}Ⓦ{{ item }}{{ loop.revindex }}ⓉⓌ{%Ⓟ endfor Ⓟ%}Ⓦ;{% set port = Ⓔ %}ⓌⓉ;Ⓦ{%Ⓟ raw Ⓜ%}Ⓦ{{Ⓦ{%Ⓟ endraw Ⓟ%}Ⓦ;" +
		"{% for item in Ⓛ if Ⓔ %}{% set name = item %}Ⓣ{% else %}-{% endfor %}{{ name }};{% macro m(port, item=Ⓐ) %}ⓉⓌ{% endmacro %}Ⓦ{{ m(Ⓐ) }}",
	'Ⓦ': "; ;\n;  \n  ;\n\n;x;x\n\t;\r\n",
	'Ⓜ': ";;;-",
	'Ⓟ': ";;;-;+",
	// An expression, a list and an atom.
	'Ⓔ': "Ⓐ;Ⓛ;Ⓐ | Ⓕ;Ⓛ | Ⓖ;Ⓛ | Ⓖ | Ⓖ;Ⓔ | Ⓕ;Ⓔ | Ⓖ;Ⓔ Ⓞ Ⓔ;Ⓝ Ⓞ Ⓝ;Ⓝ Ⓞ Ⓝ Ⓞ Ⓝ;(Ⓔ);not Ⓔ;-Ⓝ;Ⓔ if Ⓔ else Ⓔ;(Ⓔ if Ⓔ);Ⓔ is Ⓘ;Ⓐ is not Ⓘ;[Ⓔ, Ⓔ];(Ⓔ, Ⓐ);{Ⓐ: Ⓔ};" +
		"Ⓛ[Ⓐ];Ⓛ[Ⓝ:];Ⓢ[Ⓝ:Ⓝ:Ⓝ];Ⓐ.Ⓚ;Ⓛ.Ⓚ;Ⓢ.Ⓗ;Ⓢ | Ⓕ;Ⓢ | regex_replace(Ⓡ, Ⓤ);Ⓢ is match(Ⓡ);Ⓢ | regex_search(Ⓡ);Ⓢ is version(Ⓢ, '<');{'k': [Ⓢ, Ⓔ]} | to_nice_yaml",
	'Ⓛ': "ports;names;nested;hosts;limits;codes;tree.looks;tree.numbers;tree.deep;tree.empty;more_ports;[];range(Ⓝ % 9);limits.items();codes.values();[Ⓐ, Ⓐ];[Ⓢ, Ⓢ, Ⓢ]",
	'Ⓐ': "Ⓝ;Ⓢ;Ⓝ;Ⓢ;nothing;none;missing;broken;item;has_tls;same_port",
	'Ⓝ': "0;1;2;3;-1;port;zero;minus;ratio;0.5;2.0;true;False;yes_word;octal",
	'Ⓢ': `name;empty;words;quoted;accented;lines;version;no_text;url;as_json;tree.long;tree.block;'a';'A b';'80';' 1.5 ';'1e3';'1.10';'%s';'%5d';'name';'/a//b/';"\t";'True'`,
	'Ⓞ': "+;-;*;/;//;%;**;~;==;!=;<;<=;>;>=;and;or;in;not in",
	'Ⓚ': "name;port;nofile;keys;0;title;real;missing.deeper",
	'Ⓗ': "split();split(Ⓢ);split(none, Ⓝ);strip();lstrip(Ⓢ);rstrip();upper();lower();capitalize();startswith(Ⓐ);endswith((Ⓢ, Ⓢ));replace(Ⓢ, Ⓢ, Ⓝ);splitlines();join(Ⓛ)",
	// Filters for single values and for lists, and tests.
	'Ⓕ': "default(Ⓐ);d(Ⓐ, true);bool;int;int(Ⓐ);float;abs;round;round(1, 'floor');string;lower;upper;capitalize;trim;replace(Ⓐ, Ⓐ);split(Ⓢ);format(Ⓐ);indent(Ⓝ % 9, Ⓝ);" +
		"comment;comment(decoration=Ⓢ);comment('c', prefix=Ⓢ);quote;basename;dirname;length;ternary(Ⓐ, Ⓐ);ternary(1, 2, Ⓐ);mandatory;to_json;b64encode;list;reverse",
	'Ⓖ': "list;first;last;min;max;join(Ⓐ);sum;reverse;sort;sort(true, Ⓝ);sort(attribute='port');unique;unique(attribute='port');union(Ⓛ);difference(Ⓛ);intersect(Ⓛ);flatten;flatten(1);" +
		"map('string');map('default', Ⓐ);map(attribute='tls');map(attribute='tls', default=Ⓐ);select;reject('string');select('in', Ⓛ);selectattr('tls', 'defined');rejectattr('port', '>', Ⓐ);" +
		"dictsort;dictsort(by='value');dict2items;combine(Ⓛ);to_json;to_nice_json;to_nice_yaml;to_nice_yaml(2);length;string",
	'Ⓘ': "defined;undefined;none;boolean;true;false;integer;float;number;string;mapping;iterable;sequence;truthy;odd;even;divisibleby(Ⓝ);divisibleby 2;eq(Ⓐ);lt(Ⓐ);in(Ⓛ);contains(Ⓐ);sameas(true)",
	// A regular expression, and a replacement.
	'Ⓡ': `'a';'^';'$';'^(.*)$';'(.*)';'(\\w+)';'\\s*';'(\\d)|e';'[a-z]+$';'(?i)^A';'\\.';'(a*)+';'(?m)^(.)';'\\b';'^(.*?)'`,
	'Ⓤ': `'';'x';'<\\1>';'\\g<0>\\n';'\\\\'`,
}

// Generate returns the template of a seed. It uses the variables of the site of package jinja.
func Generate(seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var out strings.Builder
	var expand func(text string, depth int)
	expand = func(text string, depth int) {
		for _, symbol := range text {
			choices := strings.Split(grammar[symbol], ";")
			switch {
			case grammar[symbol] == "":
				out.WriteRune(symbol)
			case depth > 2 && (symbol == 'Ⓣ' || symbol == 'Ⓔ'):
				expand(choices[random.IntN(4)], depth+1)
			default:
				expand(choices[random.IntN(len(choices))], depth+1)
			}
		}
	}
	expand([]string{"Ⓣ", "Ⓣ\n", "#jinja2: lstrip_blocks: True\nⓉ\n"}[random.IntN(3)], 0)
	return out.String()
}
