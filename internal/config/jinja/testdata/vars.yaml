name: web
empty: ""
words: "  one two\tthree \n"
quoted: "it's \"so\" \\ here"
accented: Grüße, Zoë
lines: "a\n\nb\n"
port: 8080
zero: 0
minus: -7
ratio: 1.50
octal: 0644
big: 1_000
version: "8.4p1"
yes_word: yes
no_text: "no"
nothing:
ports: [80, 443, 80]
names: [beta, Alpha, gamma, alpha]
nested: [[1, [2]], null, [], a]
limits: {nofile: 1024, core: unlimited, keys: 3}
codes: {404: missing, 200: fine}
hosts:
  - {name: b.example.com, port: 443, tls: true, aliases: [b]}
  - {name: a.example.com, port: 80, tls: false, aliases: []}
  - {name: c.example.com, port: 80}
tree:
  empty: {list: [], map: {}, text: "", none: null}
  looks: ["yes", "1.5", "0644", "12:30", "2024-01-01", "~", "- a", "a: b", "a #b", "#c", "it's", " lead", "trail ", "a,b", "-", "=", "---", "é"]
  numbers: [1, 2.5, 1.0e+20, true]
  deep: [[1, 2], {a: [{b: 1, c: 2}]}]
  long: a sentence that is long enough to be folded, since it goes on well past the eightieth column of its line, and then some more
  block: "first\nsecond\n\nfourth\n"
url: "https://{{ name }}:{{ port }}/"
same_port: "{{ port }}"
twice_removed: "{{ same_port }}"
more_ports: "{{ ports + [8443] }}"
has_tls: "{{ port > 100 }}"
as_json: "{{ ports | to_json }}"
broken: "{{ missing }}/x"
alert: "{% raw %}{{ $labels.x }}{% endraw %}"
weak: &weak {x: 1, w: 2}
strong: &strong {v: 3, x: 4}
merged: {k: 0, <<: [*strong, *weak], w: 5}
