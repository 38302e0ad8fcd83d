package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/internal/node/agefile"
)

// updateVarsFiles reads the remembered files again, and adds those of the flags.
// A file that is gone keeps its last values, since the spec's own would silently take their place.
func (in *Inputs) updateVarsFiles(given []env.VarsFile) (warnings []string, err error) {
	// Files that are named again take each other's places, so that naming one alone does not make it win.
	again := slices.DeleteFunc(slices.Clone(given), func(file env.VarsFile) bool { return !hasPath(in.VarsFiles, file.Path) })
	added := slices.DeleteFunc(slices.Clone(given), func(file env.VarsFile) bool { return hasPath(in.VarsFiles, file.Path) })
	if !slices.ContainsFunc(in.VarsFiles, func(old env.VarsFile) bool { return !hasPath(given, old.Path) }) {
		in.VarsFiles, added = nil, given
	}
	for i, file := range in.VarsFiles {
		if hasPath(given, file.Path) && len(again) > 0 {
			in.VarsFiles[i], again = again[0], again[1:]
			continue
		}
		if file.IsPipe {
			continue
		}
		switch data, err := spec.ReadFile(file.Path); {
		case errors.Is(err, fs.ErrNotExist):
			warnings = append(warnings, "--vars "+file.Path+" is gone, so the values that it last had are used; to drop them, apply with -f and without it")
		case err != nil:
			return nil, err
		default:
			in.VarsFiles[i].Data = data
		}
	}
	in.VarsFiles = append(in.VarsFiles, added...)
	return warnings, nil
}

func hasPath(files []env.VarsFile, path string) bool {
	return slices.ContainsFunc(files, func(file env.VarsFile) bool { return file.Path == path })
}

// hiddenBySet warns of an earlier --set that wins over a --vars file which is named now.
func (in *Inputs) hiddenBySet(options *env.Options) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(in.Set)) {
		mentions := func(file env.VarsFile) bool {
			found, _ := regexp.Match(`(?m)(^|[{,"]\s*)`+regexp.QuoteMeta(name)+`"?:`, file.Data) // The name is quoted.
			return found
		}
		if _, isGiven := options.Set[name]; !isGiven && slices.ContainsFunc(options.VarsFiles, mentions) {
			warnings = append(warnings, "an earlier --set "+name+" is remembered, and wins over --vars; to drop it, apply with -f and without it")
		}
	}
	return warnings
}

func (in *Inputs) varsFilePaths() (paths []string) {
	for _, file := range in.VarsFiles {
		paths = append(paths, file.Path)
	}
	return paths
}

// decryptVarsFiles returns the files as the spec reader takes them. Only the encrypted bytes are stored.
func (l *Loader) decryptVarsFiles(in *Inputs) (files []spec.VarsFile, err error) {
	for _, file := range in.VarsFiles {
		// A pipe has no name to tell by.
		plain := spec.VarsFile{Input: spec.Input{Name: file.Path, Data: file.Data}, Secret: strings.HasSuffix(file.Path, ".age") || agefile.Check(file.Data) == nil}
		if plain.Secret {
			if plain.Data, err = l.decrypt(in, file.Data); err != nil {
				return nil, fmt.Errorf("cannot decrypt %s: %w", file.Path, err)
			}
		}
		files = append(files, plain)
	}
	return files, nil
}
