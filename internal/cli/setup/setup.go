// Package setup writes the directory from which a cluster is deployed: an authority, the secrets,
// and a folder for each machine. Each method returns the paths that it has written.
package setup

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/latchkey-kv/latchkey/internal/base/pki"
	"github.com/latchkey-kv/latchkey/internal/cluster"
)

// The files at the top of a Dir. All but the authority's key are in each machine's folder too.
const (
	AuthorityFile = "ca.pem"
	TokenFile     = "admin.token"
	keyFile       = "ca.key"
	secretFile    = "cluster.secret"
)

const (
	configFile, certFile = "latchkey.yaml", "cert.pem"
	clientsDir           = "clients"

	// Apple's systems refuse a server's certificate that lasts over 825 days.
	authorityYears, certificateYears = 20, 2

	public, private fs.FileMode = 0o644, 0o600
)

// A Dir is the path of such a directory.
type Dir string

type file struct {
	path    string
	content []byte
	mode    fs.FileMode
}

type secrets struct {
	authority      *pki.Authority
	token, cluster []byte
}

func (s secrets) shared() []file {
	return []file{{AuthorityFile, s.authority.Cert, public}, {TokenFile, s.token, private}, {secretFile, s.cluster, private}}
}

// Found writes all that a new cluster needs.
func (d Dir) Found(hosts []Host, names Names, etcd bool) ([]string, error) {
	if len(hosts) < 1 || len(hosts) > cluster.MaxVoters {
		return nil, fmt.Errorf("there are %d hosts; name from 1 to %d, and as a rule three or five", len(hosts), cluster.MaxVoters)
	}
	authority, err := pki.NewAuthority(pki.Years(authorityYears))
	if err != nil {
		return nil, err
	}
	s := secrets{authority, []byte(rand.Text() + "\n"), []byte(rand.Text() + rand.Text() + "\n")}
	files := append(s.shared(), file{keyFile, authority.Key, private})
	for i, host := range hosts {
		if slices.Contains(hosts[:i], host) {
			return nil, fmt.Errorf("the host %s is named twice; each node needs one of its own", host)
		}
		folder, err := machine{Host: host, ID: i + 1, Size: len(hosts), Join: hosts, Names: names, Etcd: etcd}.folder(s)
		if err != nil {
			return nil, err
		}
		files = append(files, folder...)
	}
	return d.create(files)
}

// Add writes the folder of a machine that joins later. An id of zero stands for one above all in the directory.
func (d Dir) Add(host Host, names Names, id int, follower bool) ([]string, error) {
	s, err := d.secrets()
	if err != nil {
		return nil, err
	}
	m := machine{Host: host, Names: names, ID: id, Follower: follower}
	for _, path := range d.find("*/" + configFile) {
		var other struct {
			Node struct{ ID int }
			Etcd struct{ Listen string }
		}
		text, err := os.ReadFile(path)
		peer, badName := ParseHost(filepath.Base(filepath.Dir(path)))
		if err = cmp.Or(err, badName, yaml.Unmarshal(text, &other)); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if id == 0 {
			m.ID = max(m.ID, other.Node.ID+1)
		}
		m.Join, m.Etcd = append(m.Join, peer), m.Etcd || other.Etcd.Listen != ""
	}
	if m.Join == nil {
		return nil, fmt.Errorf("%s has no machine's folder, so there is no node to join; copy one back from its machine", d)
	}
	files, err := m.folder(s)
	if err != nil {
		return nil, err
	}
	return d.create(files)
}

var clientName = regexp.MustCompile(`^\w[\w.@:-]{0,63}$`)

// Client writes a certificate that stands for the entry of auth.tokens with a name, and its key.
func (d Dir) Client(name string) ([]string, error) {
	if !clientName.MatchString(name) {
		return nil, fmt.Errorf("%.80q cannot name a client; give up to 64 letters, digits and signs of _.@:-", name)
	}
	s, err := d.secrets()
	if err != nil {
		return nil, err
	}
	pair, err := s.authority.Issue(pki.Client(name), pki.Years(certificateYears))
	if err != nil {
		return nil, err
	}
	path := filepath.Join(clientsDir, name)
	return d.create([]file{{path + ".pem", pair.Cert, public}, {path + ".key", pair.Key, private}})
}

// Renew replaces each certificate of the authority with one that ends later. The keys stay, so
// only one file has to reach each machine, and no node ever sees half of a new pair.
func (d Dir) Renew() (written []string, _ error) {
	s, err := d.secrets()
	if err != nil {
		return nil, err
	}
	for _, path := range append(d.find("*/"+certFile), d.find(clientsDir+"/*.pem")...) {
		text, err := pki.ReadFile(path)
		if err != nil {
			return written, err
		}
		old := pki.Certificates(text)
		if old == nil || !s.authority.Signed(old[0]) {
			return written, fmt.Errorf("%s holds no certificate of this authority; move it away", path)
		}
		if text, err = s.authority.Sign(*old[0], pki.Years(certificateYears)); err != nil {
			return written, err
		}
		if err := os.WriteFile(path+".new", text, public); err != nil {
			return written, err
		}
		if err := os.Rename(path+".new", path); err != nil {
			return written, err
		}
		written = append(written, path)
	}
	return written, nil
}

// Path returns that of a file in the directory.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

func (d Dir) find(pattern string) []string {
	names, _ := fs.Glob(os.DirFS(string(d)), pattern) // Only a bad pattern is an error.
	for i, name := range names {
		names[i] = d.Path(name)
	}
	return names
}

func (d Dir) secrets() (s secrets, err error) {
	read := func(name string) []byte {
		content, failure := pki.ReadFile(d.Path(name))
		err = cmp.Or(err, failure)
		return content
	}
	pair := pki.Pair{Cert: read(AuthorityFile), Key: read(keyFile)}
	if s.token, s.cluster = read(TokenFile), read(secretFile); err == nil {
		s.authority, err = pki.OpenAuthority(pair)
	}
	if err != nil {
		return s, fmt.Errorf("%w; --dir must name the directory that latchkey init has written", err)
	}
	return s, nil
}

// create writes all the files or none, and overwrites nothing.
func (d Dir) create(files []file) (written []string, err error) {
	for _, f := range files {
		if _, err := os.Lstat(d.Path(f.path)); err == nil {
			return nil, fmt.Errorf("%s exists, and init overwrites nothing; choose another --dir, or see latchkey init --help to add to this one", d.Path(f.path))
		}
	}
	for _, f := range files {
		path := d.Path(f.path)
		var out *os.File
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			out, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode)
		}
		if err == nil {
			written = append(written, path)
			_, err = out.Write(f.content)
			err = cmp.Or(err, out.Close())
		}
		if err != nil {
			for _, path := range written {
				err = errors.Join(err, os.Remove(path))
			}
			return nil, err
		}
	}
	return written, nil
}
