package packages

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"nodectl/internal/node/pkgmanager"
	"nodectl/internal/storage/bytename"
	"nodectl/internal/storage/durable"
)

// What maintainer scripts do cannot be taken back. This file finds out enough to name it.

// etcSurvey is /etc at one moment.
type etcSurvey struct {
	// Signatures has something for each path that changes when the path does. Paths are escaped by package bytename.
	Signatures map[string]string `json:"signatures"`
	// Accounts are such as "the user postgres".
	Accounts []string `json:"accounts"`
}

func surveyEtc(root string) etcSurvey {
	survey := etcSurvey{Signatures: map[string]string{}}
	// What cannot be read is left out: the survey only informs.
	_ = fs.WalkDir(os.DirFS(root), "etc", func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err != nil {
			return nil
		}
		stat := info.Sys().(*syscall.Stat_t)
		signature := fmt.Sprint(info.Mode(), stat.Uid, stat.Gid)
		if !info.IsDir() {
			signature += fmt.Sprint(" ", stat.Ino, info.Size(), info.ModTime().UnixNano())
		}
		survey.Signatures[bytename.Escape("/"+name)] = signature
		return nil
	})
	for _, table := range [][2]string{{"user", "etc/passwd"}, {"group", "etc/group"}} {
		data, _ := os.ReadFile(filepath.Join(root, table[1]))
		for line := range strings.Lines(string(data)) {
			name, _, _ := strings.Cut(line, ":")
			survey.Accounts = append(survey.Accounts, "the "+table[0]+" "+name)
		}
	}
	return survey
}

// firstSurvey returns /etc as it was before the first attempt at a change, and whether there was an earlier attempt.
func firstSurvey(root, dir string) (survey etcSurvey, interrupted bool, err error) {
	file := filepath.Join(dir, "etc.json")
	if data, err := os.ReadFile(file); err == nil && json.Unmarshal(data, &survey) == nil {
		return survey, true, nil
	}
	survey = surveyEtc(root)
	data, err := json.Marshal(survey)
	if err == nil {
		err = durable.WriteFile(file, data, 0o600)
	}
	return survey, false, err
}

// sideEffectsOf names the packages whose scripts ran, and what changed in /etc besides the packages' own files.
func sideEffectsOf(touched []string, before, after pkgmanager.Inventory, was, is etcSurvey) string {
	var scripted []string
	for _, name := range touched {
		if before.Get(name).Scripted || after.Get(name).Scripted {
			scripted = append(scripted, name)
		}
	}
	wasShipped, isShipped := shippedBy(before), shippedBy(after)
	var clauses []string
	if slices.Sort(scripted); len(scripted) > 0 {
		clauses = append(clauses, "the maintainer scripts of "+strings.Join(scripted, ", ")+" ran")
	}
	if added := slices.DeleteFunc(slices.Clone(is.Accounts), func(account string) bool { return slices.Contains(was.Accounts, account) }); len(added) > 0 {
		clauses = append(clauses, "they added "+strings.Join(added, ", "))
	}
	changed := pathsWhere(was, is, func(name, old, now string) bool {
		// dpkg and rpm do not change a folder that is there already, so a script did.
		isFolder := strings.HasPrefix(old, "d") && now != ""
		return old != now && (isFolder || !wasShipped[name] && !isShipped[name])
	})
	if len(changed) > 0 {
		clauses = append(clauses, "these changed: "+strings.Join(changed, ", "))
	}
	left := pathsWhere(was, is, func(name, _, now string) bool { return now != "" && wasShipped[name] && !isShipped[name] })
	if len(left) > 0 {
		clauses = append(clauses, "these stay: "+strings.Join(left, ", "))
	}
	return strings.Join(clauses, "; ")
}

func shippedBy(inventory pkgmanager.Inventory) map[string]bool {
	shipped := map[string]bool{}
	for _, p := range inventory.Packages {
		for _, file := range p.EtcFiles {
			shipped[bytename.Escape(file)] = true
		}
	}
	return shipped
}

// pathsWhere lists the paths whose two signatures pass a test. A folder stands for all that is in it, and for a long row of its entries.
func pathsWhere(was, is etcSurvey, passes func(name, old, now string) bool) (paths []string) {
	const longestRow = 20
	all := maps.Clone(was.Signatures)
	maps.Copy(all, is.Signatures)
	listed, byFolder := map[string]bool{}, map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		folder := path.Dir(name)
		if listed[name] = listed[folder] || passes(name, was.Signatures[name], is.Signatures[name]); listed[name] && !listed[folder] {
			byFolder[folder] = append(byFolder[folder], bytename.Display(name))
		}
	}
	for folder, names := range byFolder {
		if len(names) > longestRow && folder != "/etc" {
			names = []string{fmt.Sprintf("%s (%d entries)", bytename.Display(folder), len(names))}
		}
		paths = append(paths, names...)
	}
	slices.Sort(paths)
	return paths
}
