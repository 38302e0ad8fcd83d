package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"nodectl/internal/config/bundle"
	"nodectl/internal/config/spec"
	"nodectl/internal/control/env"
	"nodectl/internal/output/report"
	"nodectl/internal/storage/durable"
)

func (a *app) bundleCommand() *cobra.Command {
	var out, keyFile string
	cmd := &cobra.Command{
		Use:   "bundle",
		Short: "Pack a spec into one file, and sign it",
		Long: `Pack the documents, and the templates and sources that they name by relative
paths, into one file that -f takes from a path or a URL. Nothing is resolved for
any host. The same files give the same bytes.

--sign takes a secret key of minisign. If it has a password, that is asked for or
read from standard input. A node checks the signature with --trust.`,
		Example: "  nodectl bundle -f site --out site.bundle --sign minisign.key\n  nodectl apply -f https://config.example.com/site.bundle --trust minisign.pub",
		Args:    noArgs,
		RunE: a.with(func(cmd *cobra.Command, e *env.Env, _ []string) (err error) {
			switch {
			case out == "" || len(e.Sources) == 0:
				return errors.New("name the spec with -f, and the file to write with --out")
			case len(e.Set)+len(a.vars)+len(a.trust) > 0:
				return errors.New("a bundle is the same for every host: give --set, --secret, --vars and --trust to `nodectl apply`")
			}
			var key *bundle.Key
			if cmd.Flags().Changed("sign") {
				if key, err = bundle.ReadKey(keyFile, a.askPassword); err != nil {
					return err
				}
			}
			summary, err := writeBundle(cmd, e.Sources, out, key)
			if err != nil {
				return err
			}
			a.warn(summary.Warnings)
			return show(a, summary, func(p *report.Printer) { p.Say(describeBundle(out, summary)) })
		}),
	}
	cmd.Flags().StringVar(&out, "out", "", "write the bundle to `FILE`")
	cmd.Flags().StringVar(&keyFile, "sign", "", "sign it with the minisign `KEY`")
	return cmd
}

func writeBundle(cmd *cobra.Command, sources []string, out string, key *bundle.Key) (summary *bundle.Summary, err error) {
	var documents []spec.Input
	for _, source := range sources {
		if source == "" || source == "-" || strings.Contains(source, "://") || isStream(source) {
			return nil, errors.New("a bundle is made of files and folders: give each -f a path")
		}
		if source, err = filepath.Abs(source); err != nil {
			return nil, err
		}
		read, err := spec.ReadPath(source)
		if err != nil {
			return nil, err
		}
		documents = append(documents, read...)
	}
	if old, err := os.Stat(out); err == nil && (!old.Mode().IsRegular() || old.Size() > 0 && !isBundle(out)) {
		return nil, fmt.Errorf("--out %s exists and is not a bundle; name another file", out)
	}
	// A node may be downloading the old bundle.
	err = durable.Replace(out, func(temp *os.File) error {
		if summary, err = bundle.Write(cmd.Context(), temp, documents, key); err != nil {
			return err
		}
		return temp.Chmod(0o644)
	})
	return summary, err
}

func isBundle(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = bundle.Open(file, bundle.MaxSize)
	return err == nil
}

func describeBundle(out string, summary *bundle.Summary) string {
	text := fmt.Sprintf("Wrote %s. Files: %d.", out, len(summary.Files))
	if summary.Commit != "" {
		text += " Commit: " + summary.Commit + "."
	}
	if !summary.Signed {
		text += " It is not signed."
	}
	return text
}

func (a *app) askPassword() (string, error) {
	if in, isFile := a.stdin.(*os.File); isFile && term.IsTerminal(int(in.Fd())) {
		fmt.Fprint(a.stderr, "Password of the key: ")
		defer fmt.Fprintln(a.stderr)
		password, err := term.ReadPassword(int(in.Fd()))
		return string(password), err
	}
	line, err := bufio.NewReader(a.stdin).ReadString('\n')
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return strings.TrimRight(line, "\r\n"), err
}
