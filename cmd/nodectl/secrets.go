package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// maxSecretSize is far more than any password or key needs.
const maxSecretSize = 1 << 20

// readSecrets adds the variables of --secret to those of --set.
func (a *app) readSecrets() error {
	o := &a.options
	for i, pair := range a.secrets {
		// The argument may be the secret itself by mistake, so no message repeats it.
		name, path, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return fmt.Errorf("--secret number %d is not NAME=FILE", i+1)
		}
		if _, given := o.Set[name]; given {
			return fmt.Errorf("--secret %s: that variable is given twice", name)
		}
		value, err := readSecret(path)
		if err != nil {
			return fmt.Errorf("--secret %s takes the name of a file that holds the value: %w", name, err)
		}
		o.Set[name] = value
		o.SecretNames = append(o.SecretNames, name)
	}
	return nil
}

// readSecret drops the byte order mark and the final line break that an editor or `echo` adds.
func readSecret(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSecretSize+1))
	value := strings.TrimPrefix(string(data), "\ufeff")
	value = strings.TrimSuffix(strings.TrimSuffix(value, "\n"), "\r")
	switch {
	case err != nil:
		return "", errors.Unwrap(err)
	case len(data) > maxSecretSize:
		return "", errors.New("it is larger than 1 MiB")
	case !utf8.ValidString(value) || strings.ContainsRune(value, 0):
		return "", errors.New("it is not UTF-8 text")
	case value == "":
		return "", errors.New("it is empty")
	}
	return value, nil
}

// hideArguments returns a copy of the arguments, and masks the secrets in the originals. journald adds
// /proc/PID/cmdline to every line that nodectl logs, and those lines are meant to be shipped off the node.
func hideArguments(args []string) []string {
	copies := make([]string, len(args))
	for i, arg := range args {
		copies[i] = strings.Clone(arg)
	}
	for i, masked := range maskArguments(copies) {
		if masked != args[i] {
			// The strings of os.Args point into the very memory that the kernel shows as the command line.
			copy(unsafe.Slice(unsafe.StringData(args[i]), len(args[i])), masked)
		}
	}
	return copies
}

// maskArguments replaces the values of variables, and URLs with credentials, by asterisks of the same length.
func maskArguments(args []string) []string {
	masked := slices.Clone(args)
	for i, arg := range args {
		keep := len(arg)
		switch flag, pair, _ := strings.Cut(arg, "="); {
		case i > 0 && setsVariable(args[i-1]):
			keep = strings.Index(arg, "=") + 1
		case setsVariable(flag) && pair != "":
			keep = len(flag+"=") + strings.Index(pair, "=") + 1
		case strings.Contains(arg, "://") && strings.ContainsAny(arg, "@?"):
			keep = strings.Index(arg, "://") + len("://")
		}
		masked[i] = arg[:keep] + strings.Repeat("*", len(arg)-keep)
	}
	return masked
}

func setsVariable(flag string) bool { return flag == "--set" || flag == "--secret" }
