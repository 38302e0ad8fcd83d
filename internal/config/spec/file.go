package spec

import (
	"encoding/base64"
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
)

// File is a file, folder, tree, symlink or absence.
type File struct {
	Path string `yaml:"path" spec:"required,path,id" alias:"dest,destination,name" doc:"An absolute path. Missing parents are created."`
	// Type is empty for a file.
	Type   string `yaml:"type" spec:"expand" enum:"file,directory,symlink,absent" alias:"state,ensure,kind" doc:"Default file."`
	Target string `yaml:"target" spec:"expand,line,notEmpty" doc:"What a symlink points to."`
	// Content is nil if there is none. It holds contentBase64 too, decoded.
	Content *string `yaml:"content" spec:"expandable" alias:"data,text,inline" doc:"The file's text."`
	// ContentBase64 and Expand are unset once read.
	ContentBase64 *string `yaml:"contentBase64" doc:"The file's bytes, in base64."`
	Expand        bool    `yaml:"expand" doc:"Replace ${name} in content."`
	// Template is unset once read, and Content holds the result.
	Template string `yaml:"template" spec:"local,notEmpty" doc:"A Jinja template: a path (relative to the spec file) or a URL."`
	// Source lists mirrors. A local path is absolute.
	Source          []string `yaml:"source" spec:"local,notEmpty" alias:"src,url" doc:"A path (relative to the spec file), a URL, or a list of mirrors."`
	SHA256          string   `yaml:"sha256" spec:"expand" alias:"checksum,hash" doc:"The checksum of the source. A remote source needs this or sha512."`
	SourceOptions   `yaml:",inline"`
	Decompress      bool   `yaml:"decompress" alias:"compression" doc:"The source is one compressed file, such as tool.gz: write what it holds."`
	Decrypt         bool   `yaml:"decrypt" doc:"The source is encrypted with age: decrypt it on the node. The content is secret."`
	Member          string `yaml:"member" spec:"expand,line" doc:"The file to take out of a tar or zip source, or out of an image."`
	Image           string `yaml:"image" spec:"expand,line,notEmpty" doc:"A container image to take member out of."`
	Extract         bool   `yaml:"extract" doc:"Unpack the source into this directory."`
	StripComponents int    `yaml:"stripComponents" doc:"How many leading folders to drop from the names in the archive."`
	Asset           string `yaml:"asset" spec:"expand,line,notEmpty" doc:"The name of a file in assets."`

	Mode      *Mode     `yaml:"mode" spec:"expand" alias:"permissions,perms" doc:"Octal permissions. Left out, an existing path keeps its own, and a new one gets 0644 (a secret 0600, a folder 0755)."`
	Owner     string    `yaml:"owner" spec:"expand,line" alias:"user,uid" doc:"A user's name or number."`
	Group     string    `yaml:"group" spec:"expand,line" alias:"gid" doc:"A group's name or number."`
	Secret    *bool     `yaml:"secret" alias:"sensitive" doc:"Never show the content. Unless set, true for private keys and files that are not world-readable."`
	Validate  Command   `yaml:"validate" doc:"A command that must accept the staged file, given as {}."`
	OnChange  []Command `yaml:"onChange" doc:"Commands to run after a change, and after an undo."`
	IfMissing bool      `yaml:"ifMissing" doc:"Leave the path alone while it exists."`
	IfExists  bool      `yaml:"ifExists" doc:"Do nothing where the path is missing."`
	Purge     bool      `yaml:"purge" doc:"Remove what a directory holds and the spec does not declare."`
	Glob      bool      `yaml:"glob" doc:"Take path as a pattern, and set the mode and owner of what it matches."`
	Creates   string    `yaml:"creates" spec:"path" doc:"Leave the path alone while this other path exists."`
	Replace   bool      `yaml:"replace" alias:"force,overwrite" doc:"Allow replacing a path of another type."`
	InPlace   bool      `yaml:"inPlace" doc:"Write into the same inode, for a bind-mounted file."`

	Triggers `yaml:",inline"`
	Entry    `yaml:",inline"`

	// packed is unset unless the entry was read from a packed node.
	packed packed
}

// sourceKeys are the keys that mean nothing without a source.
var sourceKeys = []string{"sha256", "sha512", "headers", "ca", "decompress", "decrypt", "member"}

// mayShareID lets several trees fill one folder.
func (f *File) mayShareID() bool { return f.Type == "directory" && len(f.Source) > 0 }

func (f *File) Check() error {
	c := f.begin()
	c.refuse(f.Path == "/", "path", unmanagedRoot)
	c.ownership(f.Owner, f.Group)
	f.checkScope(&c)
	switch f.Type {
	case "", "file":
		f.Type = ""
		c.forbid("needs `type: symlink`", "target")
		c.forbid("needs `type: directory`; member takes one file out of an archive", "extract", "stripComponents")
		f.checkContent(&c)
		f.checkSource(&c)
	case "directory":
		c.forbid("makes no sense for a directory", "target", "content", "contentBase64", "template", "asset", "member", "decompress", "decrypt", "inPlace", "validate")
		c.refuse(f.StripComponents != 0 && !f.Extract, "stripComponents", "stripComponents needs `extract: true`")
		c.refuse(f.StripComponents < 0, "stripComponents", "stripComponents: must not be negative")
		c.refuse(!f.Extract && slices.ContainsFunc(f.Source, isURL), "source", "source: a directory comes from a local folder, or from an archive with `extract: true`")
		if !f.Extract && len(f.Source) > 0 {
			c.forbid("needs `extract: true`, since a folder has no checksum", "sha512")
		}
		f.checkSource(&c)
	case "symlink":
		c.refuse(!f.At.Has("target"), "type", "a symlink needs a target")
		c.forbid("makes no sense for a symlink", sourceKeys...)
		c.forbid("makes no sense for a symlink", "content", "contentBase64", "template", "source", "asset", "extract", "stripComponents", "mode", "inPlace", "validate")
	case "absent":
		c.forbid("makes no sense with `type: absent`", sourceKeys...)
		c.forbid("makes no sense with `type: absent`", "target", "content", "contentBase64", "template", "source", "asset", "extract", "stripComponents",
			"mode", "owner", "group", "inPlace", "validate", "ifMissing")
	}
	f.Expand, f.OnChange = false, slices.DeleteFunc(f.OnChange, func(command Command) bool { return command == nil })
	return c.err()
}

func (f *File) checkContent(c *checklist) {
	if given := c.given("content", "contentBase64", "template", "source", "asset", "image"); len(given) > 1 {
		c.refuse(true, given[1], strings.Join(given, " and ")+" are given together; keep one")
	} else if f.Expand && len(given) == 1 && given[0] != "content" {
		c.refuse(true, "expand", "expand works on content only, not on what "+given[0]+" holds; remove it")
	}
	if f.ContentBase64 != nil {
		decoded, err := decodeBase64(*f.ContentBase64)
		c.refuse(err != nil, "contentBase64", "contentBase64: is not valid base64")
		f.Content, f.ContentBase64 = &decoded, nil
	}
}

func (f *File) Warn() error {
	c := f.begin()
	c.refuse(strings.Contains(f.Path, "*") && !f.At.Has("glob"), "path", "path: the * is a part of the name; add `glob: true` for a pattern, or `glob: false` if that is meant")
	if len(f.Source) > 0 && f.Type == "" && !f.At.Has("decrypt") && path.Ext(f.Path) != path.Ext(f.Source[0]) {
		c.refuse(path.Ext(f.Source[0]) == ".age", "source", "source: the file is copied as it is; add `decrypt: true`, or `decrypt: false` if that is meant")
		c.refuse(path.Ext(f.Source[0]) == ".j2", "source", "source: the file is copied as it is; write `template:` to render it")
	}
	return errors.Join(c.err(), warnOfValidate(f.At, f.Path, f.Validate))
}

// checkScope checks the keys that widen or narrow what an entry is about.
func (f *File) checkScope(c *checklist) {
	if f.Type != "" && f.Type != "file" {
		c.forbid("is for a file", "image")
	}
	if f.Type != "directory" {
		c.forbid("needs `type: directory`", "purge")
	}
	if f.IfExists {
		c.refuse(f.IfMissing, "ifExists", "ifExists and ifMissing are given together; keep one")
		c.refuse(f.Type == "directory" && len(f.Source) > 0, "ifExists", "ifExists makes no sense for a tree; remove it")
	}
	if !f.Glob {
		return
	}
	c.forbid("makes no sense with glob, which only sets modes and owners", "content", "contentBase64", "template", "source", "asset", "image", "target",
		"validate", "onChange", "ifMissing", "creates", "replace", "inPlace", "purge")
	c.refuse(f.Type == "symlink" || f.Type == "absent", "type", "type: glob matches files, or folders with `type: directory`; to remove what is not declared, use purge")
	c.refuse(c.given("mode", "owner", "group") == nil, "glob", "glob needs mode, owner or group")
	_, err := path.Match(f.Path, "")
	c.refuse(err != nil, "path", "path: is not a valid pattern; a [ needs its ]")
	c.refuse(shellAlternatives.MatchString(f.Path), "path", "path: {a,b} is not supported; give an entry for each, or use forEach")
	c.refuse(strings.Contains(f.Path, "**"), "path", "path: ** is not supported; give an entry for each depth, as in /a/* and /a/*/*")
}

func (f *File) checkImage(c *checklist) {
	c.refuse(f.Member == "", "image", "image needs member, the path of a file in it")
	c.forbid("makes no sense with image", "decompress", "decrypt", "headers")
	f.SHA256, f.SHA512 = cleanChecksum(f.SHA256, "sha256"), cleanChecksum(f.SHA512, "sha512")
	c.refuse(f.SHA256 != "" && !isSHA256(f.SHA256), "sha256", "sha256: expected 64 hexadecimal digits, as sha256sum prints them")
	c.refuse(f.SHA512 != "" && !isSHA512(f.SHA512), "sha512", "sha512: expected 128 hexadecimal digits, as sha512sum prints them")
	c.ca(&f.CA)
}

func (f *File) checkSource(c *checklist) {
	if f.Image != "" {
		f.checkImage(c)
		return
	}
	if len(f.Source) == 0 {
		bare := c.given("content", "contentBase64", "template", "asset") == nil
		c.refuse(f.At.mentions("source") && bare, "source", "source: lists nothing; give a path or a URL, or remove the key")
		c.forbid("needs a source", sourceKeys...)
		if f.Type != "" {
			c.forbid("needs a source", "extract")
		}
		return
	}
	c.source(f.Source, &f.SHA256, &f.SourceOptions)
	if f.Decrypt {
		c.forbid("makes no sense with decrypt", "member", "decompress")
		f.conceal()
	}
	if f.Member != "" {
		c.forbid("is for a single file, and an archive's compression is detected", "decompress")
	}
	c.refuse(f.Member != "" && strings.HasPrefix(path.Clean(f.Member)+"/", "../"), "member", "member: must be a path inside the archive")
}

// decodeBase64 allows line breaks, and does not insist on padding.
func decodeBase64(text string) (string, error) {
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
	return string(decoded), err
}

// Asset is an archive or a file to find binaries in. It may be written as hash@url,url.
type Asset struct {
	At     Position `yaml:"-"`
	Source []string `yaml:"source" spec:"required,local" alias:"url,src" doc:"A path (relative to the spec file), a URL, or a list of mirrors."`
	SHA256 string   `yaml:"sha256" spec:"expand" alias:"checksum,hash" doc:"The checksum of the source. A remote source needs this or sha512."`

	SourceOptions `yaml:",inline"`
}

func (a *Asset) FromText(text string) error {
	// A path or a URL may hold an @ too, but not after hexadecimal digits alone.
	if sum, mirrors, found := strings.Cut(text, "@"); found {
		sum = strings.TrimPrefix(strings.ToLower(sum), "sha256:")
		if isSHA256(sum) {
			a.SHA256, text = sum, mirrors
		} else if !strings.Contains(sum, "/") && (isURL(mirrors) || len(sum) >= 32) {
			return errors.New("what stands before @ must be a SHA-256 of 64 hexadecimal digits")
		}
	}
	for mirror := range strings.SplitSeq(text, ",") {
		if mirror = strings.TrimSpace(mirror); mirror == "" {
			return errors.New("expected a path, or SHA256@URL,URL")
		}
		a.Source = append(a.Source, mirror)
	}
	return nil
}

func (a *Asset) Check() error {
	c := checklist{at: a.At}
	c.refuse(len(a.Source) == 0, "source", "source: lists nothing")
	for i, mirror := range a.Source {
		var err error
		if a.Source[i], err = resolve(a.At.base(), mirror); err != nil && mirror != "" {
			c.refuse(true, "source", "source: "+err.Error())
		}
	}
	c.source(a.Source, &a.SHA256, &a.SourceOptions)
	return c.err()
}

var shellAlternatives = regexp.MustCompile(`[^\\$]\{[^{}]*,[^{}]*\}`)
