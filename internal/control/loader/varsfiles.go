package loader

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/internal/node/agefile"
)

// updateVarsFiles reads the remembered files again, and adds those of the flags.
// A file that is gone keeps its last values, since the spec's own would silently take their place.
func (in *Inputs) updateVarsFiles(given []env.VarsFile) (warnings []string, err error) {
	in.VarsFiles = slices.DeleteFunc(in.VarsFiles, func(old env.VarsFile) bool {
		return slices.ContainsFunc(given, func(file env.VarsFile) bool { return file.Path == old.Path })
	})
	for i, file := range in.VarsFiles {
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
	in.VarsFiles = append(in.VarsFiles, given...)
	return warnings, nil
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
