package loader

import (
	"context"
	"errors"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"nodectl/internal/config/compile"
	"nodectl/internal/config/spec"
	"nodectl/internal/node/agefile"
	"nodectl/internal/remote/fetch"
)

// readDocuments also marks as secret every entry that holds the value of a --secret, however it came by it.
func readDocuments(documents []spec.Input, options spec.Options) (*spec.Merged, []string, error) {
	s, warnings, err := compile.Format().Read(documents, options)
	for _, name := range options.SecretNames {
		value := options.Set[name]
		if err == nil {
			s.Conceal(value)
		} else if strings.Contains(err.Error(), value) {
			err = errors.New(strings.ReplaceAll(err.Error(), value, "${"+name+"}"))
		}
	}
	return s, warnings, err
}

func (l *Loader) decrypt(in *Inputs, encrypted []byte) (_ []byte, err error) {
	if err := agefile.Check(encrypted); err != nil {
		return nil, err
	}
	if l.ageIdentity == nil {
		path := in.Identity
		if path == "" {
			if path, err = securejoin.SecureJoin(l.env.Parts.Host.Root, agefile.HostKey); err != nil {
				return nil, err
			}
		}
		if l.ageIdentity, err = agefile.ReadIdentity(path); err != nil {
			return nil, err
		}
	}
	return l.ageIdentity.Decrypt(encrypted)
}

// decryptSources replaces each encrypted source with its content.
func (l *Loader) decryptSources(ctx context.Context, in *Inputs, s *spec.Merged) error {
	var problems []error
	for i := range s.Files {
		file := &s.Files[i]
		if !file.Decrypt {
			continue
		}
		data, err := l.env.Parts.Fetch.ReadSource(ctx, file.AsSource(), spec.MaxSize)
		switch {
		case errors.Is(err, fetch.ErrNoNetwork):
			err = nil
		case err != nil:
		case l.env.NoNetwork && in.Identity == "":
			// validate runs where the node's key is not.
			err = agefile.Check(data)
		default:
			data, err = l.decrypt(in, data)
		}
		if err != nil {
			problems = append(problems, file.At.Of("source").Errorf("cannot decrypt %s: %w", fetch.Redact(file.Source[0]), err))
		}
		file.Content, file.Source, file.Decrypt = new(string(data)), nil, false
	}
	return errors.Join(problems...)
}
