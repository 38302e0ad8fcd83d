package metrics

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// signature is how every metrics file of nodectl's begins.
const signature = "# HELP nodectl_"

// Locate returns where to write the metrics file under a root. The journal does not record
// that file, so Locate refuses a path that holds anything but earlier metrics.
func Locate(root, file string) (string, error) {
	folder, err := securejoin.SecureJoin(root, filepath.Dir(file))
	if err != nil {
		return "", err
	}
	named := filepath.Join(folder, filepath.Base(file))
	if _, err := os.Lstat(named); errors.Is(err, fs.ErrNotExist) {
		return named, nil
	}
	// A symlink is followed only to metrics that exist. The folder may be another user's, who could point it anywhere.
	path, err := securejoin.SecureJoin(root, file)
	if err != nil {
		return "", err
	}
	start, err := readStart(path)
	// A power cut can leave the file empty.
	blank := start == "" && path == named
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "", err
	case err != nil || start != signature && !blank:
		return "", fmt.Errorf("%s exists and does not hold nodectl's metrics: name another file in settings.metricsFile, or move that one away", file)
	}
	return path, nil
}

func readStart(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", errors.New("not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(signature))))
	return string(start), err
}
