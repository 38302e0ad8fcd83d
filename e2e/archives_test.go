//go:build e2e

package e2e

import (
	"archive/tar"
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/e2e/rig"
)

// The tests in this file pack trees with the usual tools, and compare what
// nodectl unpacks under --root with what tar and unzip make of the same archive.

// archiveTools maps each program to its Debian package.
var archiveTools = map[string]string{
	"7z": "p7zip-full", "bsdtar": "libarchive-tools", "busybox": "busybox", "bzip2": "bzip2", "git": "git", "jar": "default-jdk-headless",
	"lbzip2": "lbzip2", "lz4": "lz4", "lzip": "lzip", "pbzip2": "pbzip2", "pigz": "pigz", "pixz": "pixz", "plzip": "plzip",
	"python3": "python3", "unzip": "unzip", "xz": "xz-utils", "zip": "zip", "zstd": "zstd",
}

// sampleTrees makes `plain`, which every format can hold, `odd`, which has all that formats differ in, and `latin1`.
// The program is large enough for the parallel compressors to cut it up, and has code for the xz filters to work on.
const sampleTrees = `
mkdir -p plain/app/{bin,etc,empty}
head -c 300000 "$(command -v bash)" >plain/app/bin/tool
echo setting >plain/app/etc/app.conf
echo key >plain/app/etc/private
echo readme >plain/app/README
: >plain/app/nothing
chmod 755 plain/app/bin/tool; chmod 600 plain/app/etc/private; chmod 750 plain/app/etc; chmod 444 plain/app/README
ln -s ../etc/app.conf plain/app/bin/config
cp -a plain odd
cd odd/app
long=$(printf 'long-name-%.0s' {1..15})
mkdir -p "$long/$long"
echo deep >"$long/$long/$long"
ln -s "$long/$long/$long" far
ln -s missing dangling
ln etc/app.conf etc/hard
ln "$long/$long/$long" hard-to-long
for name in 'with space' 'café' $'cafe\xcc\x81' '日本語' 'back\slash' '-dash' '${dollar}' 'a:b*?'; do echo "$name" >"./$name"; done
truncate -s 1M sparse; echo middle >>sparse; truncate -s 2M sparse
mkdir -m 1777 tmp
cd ../..
mkdir -p latin1/app/$'d\xe9j\xe0'
echo one >latin1/app/$'caf\xe9'; echo two >latin1/app/$'caf\xe8'; echo three >latin1/app/$'d\xe9j\xe0/vu'
ln -s $'caf\xe9' latin1/app/link
`

// Oracles unpack $A into the working folder.
const (
	byTar = `tar --no-same-owner -xpf "$A"`
	// tar does not know every compressor, so this unpacks what was compressed.
	byTarOfInput = `A=$A.tar; ` + byTar
	// Exit code 1 is a warning, such as for backslashes. Without -K, unzip would drop the sticky bit.
	byUnzip = `unzip -qoK "$A" || [ $? = 1 ]`
)

// pythonZip starts a script that writes a zip by hand, with the marks that other systems leave.
const pythonZip = `python3 - <<'END'
import os, struct, zipfile, zlib
z = zipfile.ZipFile(os.environ["A"], "w")
def add(name, data="", system=0, attributes=0x20, extra=b""):
    info = zipfile.ZipInfo(name)
    info.create_system, info.extra = system, extra
    z.writestr(info, data)
    info.external_attr = attributes
`

const endPythonZip = "\nz.close()\nEND"

// archiveCase packs a sample tree, which is the working folder, into $A. $T is an empty folder.
type archiveCase struct{ name, tree, pack, oracle string }

func tarCases() []archiveCase {
	return []archiveCase{
		{"GNU tar v7", "plain", `tar --format=v7 -cf $A app`, byTar},
		{"GNU tar ustar", "plain", `tar --format=ustar -cf $A app`, byTar},
		{"GNU tar oldgnu", "odd", `tar --format=oldgnu -Scf $A app`, byTar},
		{"GNU tar gnu", "odd", `tar --format=gnu -Scf $A app`, byTar},
		{"GNU tar pax", "odd", `tar --format=pax --xattrs --acls -cf $A app`, byTar},
		{"GNU tar pax sparse 0.0", "odd", `tar --format=pax --sparse-version=0.0 -Scf $A app`, byTar},
		{"GNU tar pax sparse 0.1", "odd", `tar --format=pax --sparse-version=0.1 -Scf $A app`, byTar},
		{"GNU tar pax sparse 1.0", "odd", `tar --format=pax --sparse-version=1.0 -Scf $A app`, byTar},
		{"GNU tar of the dot", "odd", `tar -cf $A .`, byTar},
		{"GNU tar without folders", "plain", `tar -cf $A app/bin/tool app/README`, byTar},
		{"GNU tar with folders last", "plain", `find app -depth | tar --no-recursion -cf $A -T -`, byTar},
		{"GNU tar label", "plain", `tar -V 'Backup 1' -cf $A app`, byTar},
		{"GNU tar pax label", "plain", `tar --format=pax -V label -cf $A app`, byTar},
		{"GNU tar incremental", "odd", `tar -g $T/snapshot -cf $A app`, byTar},
		{"GNU tar large IDs", "plain", `tar --owner=a:3000000 --group=b:3000000 --mtime=@-5 -cf $A app`, byTar},
		{"GNU tar with a file twice", "plain", `tar -cf $A app app/README`, byTar},
		{"GNU tar appended to", "odd", `tar -cf $A app; cd $T; mkdir -p app/etc; echo new >app/etc/app.conf; tar -rf $A app/etc/app.conf`, byTar},
		{"GNU tar with changed types", "plain", `tar -cf $A app; cd $T; mkdir -p app/nothing; echo a >app/nothing/a; echo b >app/empty; tar -rf $A app`, byTar},
		{"GNU tar with a name like bzip2", "plain", `cd $T; echo a >BZh91AY; tar -cf $A BZh91AY`, byTar},
		{"GNU tar without its end", "plain", `tar -b1 -cf - app | head -c -1024 >$A`, byTar},
		{"bsdtar", "odd", `bsdtar -cf $A app`, byTar},
		{"bsdtar pax", "odd", `bsdtar --format=pax -cf $A app`, byTar},
		{"bsdtar gnutar", "odd", `bsdtar --format=gnutar -cf $A app`, byTar},
		{"bsdtar v7", "plain", `bsdtar --format=v7 -cf $A app`, byTar},
		{"busybox", "odd", `busybox tar -czf $A app`, byTar},
		{"7z tar", "odd", `7z a -ttar -snl $T/a.tar app; mv $T/a.tar $A`, byTar},
		{"Python tarfile", "odd", `python3 -m tarfile -c $T/a.tar.xz app; mv $T/a.tar.xz $A`, byTar},
		{"git archive tar", "odd", gitCommit + `git archive --prefix=v1/ --format=tar.gz -o $A HEAD`, byTar},
		{"macOS tar", "plain", `python3 - <<'END'
import io, os, tarfile
with tarfile.open(os.environ["A"], "w:gz", format=tarfile.PAX_FORMAT) as t:
    for name in ("._app", "app/._tool", "app/tool"):
        info = tarfile.TarInfo(name)
        info.size = 4
        info.pax_headers = {"LIBARCHIVE.xattr.com.apple.quarantine": "MDA4MQ", "SCHILY.xattr.com.apple.provenance": "\x01\x00\udcff", "SCHILY.fflags": ""}
        t.addfile(info, io.BytesIO(b"\x00\x05\x16\x07"))
END`, byTar},
	}
}

const gitCommit = `cp -a . $T; cd $T; git init -q; git add .; git -c user.name=test -c user.email=test@example.com commit -qm test; `

func zipCases() []archiveCase {
	return []archiveCase{
		{"zip", "odd", `zip -qry - app >$A`, byUnzip},
		{"zip stored", "plain", `zip -qry0 $T/a.zip app; mv $T/a.zip $A`, byUnzip},
		{"zip streamed", "plain", `zip -qr - app | cat >$A`, byUnzip},
		{"zip64", "plain", `zip -qry -fz $T/a.zip app; mv $T/a.zip $A`, byUnzip},
		{"zip without folders", "plain", `zip -qryD - app >$A`, byUnzip},
		{"zip bzip2", "odd", `zip -qry -Z bzip2 - app >$A`, byUnzip},
		{"zip of a pipe", "plain", `echo piped | zip -q $T/a.zip -; mv $T/a.zip $A`, byUnzip},
		{"zip with DOS names", "plain", `zip -qrk $T/a.zip app; mv $T/a.zip $A`, byUnzip},
		{"zip after a script", "plain", `zip -qry $T/a.zip app; { echo '#!/bin/sh'; cat $T/a.zip; } >$A`, byUnzip},
		{"bsdtar zip", "odd", `bsdtar --format=zip -cf - app | cat >$A`, byUnzip},
		{"7z zip", "odd", `7z a -tzip -snl $T/a.zip app; mv $T/a.zip $A`, byUnzip},
		{"7z zip bzip2", "plain", `7z a -tzip -snl -mm=BZip2 $T/a.zip app; mv $T/a.zip $A`, byUnzip},
		{"7z zip LZMA", "plain", `7z a -tzip -mm=LZMA $T/a.zip app/bin/tool app/etc app/nothing; mv $T/a.zip $A`, `7z x "$A"`},
		{"7z zip LZMA without an end mark", "plain", `7z a -tzip -mm=LZMA:eos=off $T/a.zip app/bin/tool app/etc app/nothing; mv $T/a.zip $A`, `7z x "$A"`},
		{"7z zip xz", "plain", `7z a -tzip -mm=xz $T/a.zip app/bin/tool app/etc app/nothing; mv $T/a.zip $A`, `7z x "$A"`},
		{"Python zipfile", "plain", `python3 -m zipfile -c $A app`, byUnzip},
		{"git archive zip", "odd", gitCommit + `git archive --format=zip -o $A HEAD`, byUnzip},
		{"jar", "plain", `jar cf $A app`, byUnzip},
		{"Windows Explorer", "plain", pythonZip + `add("app/", attributes=0x10); add("app/a.txt", "a\r\n"); add("app/locked", "b", attributes=0x21)` + endPythonZip, byUnzip},
		// unzip would leave that folder impossible to enter, and the next case's file writable by all.
		{"Windows PowerShell", "plain", pythonZip + `add("app\\bin\\tool.exe", "MZ", attributes=0); add("app\\empty\\", attributes=0)` + endPythonZip, byUnzip + "; chmod 755 app/empty"},
		{"Windows Python", "plain", pythonZip + `add("a", "a", attributes=0o100666 << 16); add("b", "b", attributes=0o100600 << 16)` + endPythonZip, byUnzip + "; chmod go-w a"},
		{"Windows Unicode path", "plain", pythonZip +
			`add("caf_", "a", extra=struct.pack("<HHBI", 0x7075, 10, 1, zlib.crc32(b"caf_")) + "café".encode())` + endPythonZip, byUnzip},
		{"macOS Finder", "plain", pythonZip +
			`add("app/a", "a", 3, 0o100644 << 16 | 0x4000); add("__MACOSX/app/._a", "\0\5\26\7", 3, 0o100644 << 16 | 0x4000)` + endPythonZip, byUnzip},
		{"zip with a name twice", "plain", pythonZip + `add("a", "first"); add("a", "second")` + endPythonZip, byUnzip},
	}
}

func latin1Cases() []archiveCase {
	return []archiveCase{
		{"GNU tar", "latin1", `tar -cf $A app`, byTar},
		{"GNU tar pax", "latin1", `tar --format=pax -cf $A app`, byTar},
		{"bsdtar", "latin1", `bsdtar -cf $A app`, byTar},
		{"zip", "latin1", `zip -qry - app >$A`, byUnzip},
	}
}

// compressors read standard input and write standard output.
var compressors = []string{
	"gzip", "gzip --rsyncable -1", "pigz -i -b32", "busybox gzip", "7z a -tgzip -si -so x",
	"bzip2", "pbzip2 -b1", "lbzip2 -1",
	"xz -1", "xz -1 -T2 --block-size=100000", "xz --x86 --lzma2=preset=1", "xz --delta --armthumb --lzma2=preset=1",
	"xz -1 -C sha256", "xz -1 -C none", "pixz -1", "xz -1 --format=lzma",
	"zstd", "zstd --long=27", "zstd -T2 --rsyncable --no-check", "pzstd -p2",
	"lzip -1", "plzip -1 -B100000", "lz4", "lz4 -BD -B4", "lz4 -l",
	// Streams that were joined, or padded to whole blocks.
	"split -b100000 --filter=gzip", "split -b100000 --filter='xz -1'", "split -b100000 --filter=zstd", "split -b100000 --filter=lz4",
	"gzip | dd bs=10240 iflag=fullblock conv=sync", "{ gzip; head -c3 /dev/zero; }",
}

func compressedTarCases() (cases []archiveCase) {
	for _, compressor := range compressors {
		cases = append(cases, archiveCase{compressor, "plain", `tar -cf $A.tar app; cat $A.tar | ` + compressor + ` >$A`, byTarOfInput})
	}
	// bsdtar pads what it writes to a pipe.
	for _, flag := range []string{"--gzip", "--bzip2", "--xz", "--zstd", "--lzma", "--lzip", "--lz4"} {
		cases = append(cases, archiveCase{"bsdtar " + flag, "plain", `bsdtar -cf $A.tar app; bsdtar ` + flag + ` -cf - app | cat >$A`, byTarOfInput})
	}
	return cases
}

// archiveLab has the tools and the sample trees.
func archiveLab(t *testing.T) (samples string) {
	t.Helper()
	for program, pkg := range archiveTools {
		rig.AptTool(t, program, pkg)
	}
	samples = t.TempDir()
	shellIn(t, samples, "", sampleTrees)
	return samples
}

func shellIn(t *testing.T, dir, archive, script string) {
	t.Helper()
	cmd := exec.Command("bash", "-e", "-o", "pipefail", "-c", "umask 022\n"+script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "A="+archive, "T="+t.TempDir(), "LC_ALL=C.UTF-8")
	require.NoError(t, rig.Run(t, cmd).Err())
}

// applyUnder applies a spec with --root. The state folder is inside the root.
func applyUnder(t *testing.T, root, spec string) rig.Result {
	t.Helper()
	path := filepath.Join(t.TempDir(), "spec.yaml")
	require.NoError(t, os.WriteFile(path, []byte("apiVersion: nodectl/v1\n"+spec), 0o600))
	return rig.Run(t, exec.Command(rig.Binary(t), "apply", "--root", root, "-f", path, "-o", "json"))
}

func extractSpec(archive string) string {
	return fmt.Sprintf("files: [{path: /out, type: directory, source: %q, extract: true}]", archive)
}

// describeTree returns the type, mode and content of everything below a folder.
func describeTree(t *testing.T, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		var detail string
		if info.Mode().IsRegular() {
			var data []byte
			data, err = os.ReadFile(path)
			detail = fmt.Sprintf("%.8x", sha256.Sum256(data))
		} else if !info.IsDir() {
			detail, err = os.Readlink(path)
		}
		tree[path[len(dir):]] = info.Mode().String() + " " + detail
		return err
	}))
	return tree
}

func requireUnpacksLike(t *testing.T, archive, oracle string) {
	t.Helper()
	expected, root := t.TempDir(), t.TempDir()
	shellIn(t, expected, archive, oracle)
	want := describeTree(t, expected)
	require.NotEmpty(t, want)

	require.NoError(t, applyUnder(t, root, extractSpec(archive)).Err())
	require.Equal(t, want, describeTree(t, root+"/out"))
	// The second run takes the listing from the cache, and the tasks from the journal.
	require.Equal(t, "unchanged", rig.Decode(t, applyUnder(t, root, extractSpec(archive))).Result)
}

func TestArchivesUnpackAsTheirOwnToolsDo(t *testing.T) {
	t.Parallel()
	samples := archiveLab(t)
	compare := func(t *testing.T, cases []archiveCase) {
		t.Helper()
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				archive := filepath.Join(t.TempDir(), "archive")
				shellIn(t, filepath.Join(samples, c.tree), archive, c.pack)
				requireUnpacksLike(t, archive, c.oracle)
			})
		}
	}
	compare(t, slices.Concat(tarCases(), zipCases(), compressedTarCases()))
	t.Run("names that are not UTF-8", func(t *testing.T) { compare(t, latin1Cases()) })
	t.Run("Go", func(t *testing.T) {
		dir, tree := t.TempDir(), os.DirFS(samples+"/plain/app/etc")
		tarFile, err := os.Create(dir + "/tar")
		require.NoError(t, err)
		zipFile, err := os.Create(dir + "/zip")
		require.NoError(t, err)
		tarWriter, zipWriter := tar.NewWriter(tarFile), zip.NewWriter(zipFile)
		_, err = zipWriter.Create("without/a/mode")
		for _, err := range []error{err, tarWriter.AddFS(tree), zipWriter.AddFS(tree), tarWriter.Close(), zipWriter.Close(), tarFile.Close(), zipFile.Close()} {
			require.NoError(t, err)
		}
		requireUnpacksLike(t, dir+"/tar", byTar)
		requireUnpacksLike(t, dir+"/zip", byUnzip)
	})
}

func TestArchivesInOneFolderMergeAsTheyDoWithTar(t *testing.T) {
	t.Parallel()
	dir, root := t.TempDir(), t.TempDir()
	shellIn(t, dir, "", `mkdir -p a/{bin,etc,only-a} b/{bin,etc}
		for tree in a b; do
			for name in bin/$tree etc/config LICENSE; do echo $tree >$tree/$name; done
			ln -s $tree $tree/bin/default
			tar -C $tree -czf $tree.tgz .
		done`)
	// Each command does by hand what its entry declares.
	const a, b, config, mode = "tar -xpf $A/a.tgz", "tar -xpf $A/b.tgz", "echo mine >etc/config", "chmod 700 LICENSE"
	entries := map[string]string{
		a:      fmt.Sprintf("{path: /out, type: directory, source: %s/a.tgz, extract: true}", dir),
		b:      fmt.Sprintf("{path: /out, type: directory, source: %s/b.tgz, extract: true}", dir),
		config: `{path: /out/etc/config, content: "mine\n"}`,
		mode:   `{path: /out/LICENSE, mode: "0700"}`,
	}
	var trees []map[string]string
	for _, commands := range [][]string{{a}, {a, b}, {b, a, config}, {a, b, config, mode}, {b}} {
		expected, spec := t.TempDir(), "settings: {allowRelease: true}\nfiles:\n"
		for _, command := range commands {
			shellIn(t, expected, dir, command)
			spec += "- " + entries[command] + "\n"
		}
		trees = append(trees, describeTree(t, expected))
		require.NoError(t, applyUnder(t, root, spec).Err(), commands)
		require.Equal(t, trees[len(trees)-1], describeTree(t, root+"/out"), commands)
	}
	for i, want := range trees {
		require.NoError(t, rig.Run(t, exec.Command(rig.Binary(t), "rollback", "--root", root, "--to", fmt.Sprint(i+1))).Err())
		require.Equal(t, want, describeTree(t, root+"/out"), "run %d", i+1)
	}
}

func TestArchivesThatCannotBeReadSayWhy(t *testing.T) {
	t.Parallel()
	samples := archiveLab(t)
	for pack, want := range map[string]string{
		`zip -qr -P secret - app >$A`:                           "it is encrypted",
		`7z a -tzip -mm=Deflate64 $T/a.zip app; mv $T/a.zip $A`: "Deflate64",
		`7z a $T/a.7z app; mv $T/a.7z $A`:                       "not a zip or tar",
		`tar -cf - app | xz --arm64 --lzma2=preset=1 >$A`:       "xz filter",
		`tar -ML200 -cf $T/1 -f $A app`:                         "one volume of several",
		`tar -ML200 -cf $A -f $T/2 app`:                         "unexpected EOF",
		`gzip <app/bin/tool >$A`:                                "decompress: true",
		`tar -czf $A app; echo signature >>$A`:                  "cannot unpack",
		`zip -qr $T/a.zip app; head -c 100000 $T/a.zip >$A`:     "not a zip or tar",
	} {
		archive, root := filepath.Join(t.TempDir(), "archive"), t.TempDir()
		shellIn(t, samples+"/plain", archive, pack)
		result := applyUnder(t, root, extractSpec(archive))
		assert.Equal(t, 1, result.Code, pack)
		assert.Contains(t, result.Stdout, want, pack)
		assert.NoDirExists(t, root+"/out")
	}
}

func TestArchivesOfOneFileDecompressToWhatWentIn(t *testing.T) {
	t.Parallel()
	samples := archiveLab(t)
	original, err := os.ReadFile(samples + "/plain/app/bin/tool")
	require.NoError(t, err)
	for _, compressor := range compressors {
		archive, root := filepath.Join(t.TempDir(), "tool.z"), t.TempDir()
		shellIn(t, samples, archive, `cat plain/app/bin/tool | `+compressor+` >$A`)
		spec := fmt.Sprintf("files: [{path: /tool, source: %q, decompress: true}]", archive)
		require.NoError(t, applyUnder(t, root, spec).Err(), compressor)
		written, err := os.ReadFile(root + "/tool")
		require.NoError(t, err)
		assert.Equal(t, sha256.Sum256(original), sha256.Sum256(written), compressor)

		// A file that was cut short must never pass for a shorter one.
		shellIn(t, samples, archive, `truncate -s 50000 $A`)
		assert.Equal(t, 1, applyUnder(t, root, spec).Code, compressor)
	}
}
