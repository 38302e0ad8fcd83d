"""Renders a JSON list of templates as Ansible's template action does. One that fails gives null."""
import json
import sys

from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar

loader = DataLoader()
folder = sys.argv[1]
variables = dict(loader.load_from_file(folder + "/vars.yaml"), ansible_managed="Ansible managed")
results = []
for template in json.load(sys.stdin):
    templar = Templar(loader).copy_with_new_env(searchpath=[folder], trim_blocks=True, available_variables=variables)
    try:
        results.append(templar.do_template(template, preserve_trailing_newlines=True, escape_backslashes=False))
    except Exception:
        results.append(None)
json.dump(results, sys.stdout)
