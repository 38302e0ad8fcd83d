//go:build bench

package bench

// inputs is the folder on a node that holds what the tools are given.
const inputs = "/srv/inputs"

// tool is one contender.
type tool struct {
	language language
	command  string
	// memory is what it remembers from one run to the next.
	memory string
	// splits gives nodectl a document for each folder.
	splits bool
	// isSlow means that one round is enough to show that it is not the fastest peer.
	isSlow bool
}

type language string

const (
	nodectl  language = "spec.yaml"
	cfengine language = "policy.cf"
	puppet   language = "site.pp"
	ansible  language = "play.yaml"
)

func (l language) path() string { return inputs + "/" + string(l) }

var tools = map[string]tool{
	"nodectl":       {language: nodectl, command: "nodectl apply -f " + nodectl.path(), memory: "/var/lib/nodectl"},
	"nodectl-split": {language: nodectl, command: "nodectl apply -f " + inputs, memory: "/var/lib/nodectl", splits: true},
	"cfengine":      {language: cfengine, command: "cf-agent --no-lock --file " + cfengine.path(), memory: "/var/lib/cfengine3/state/*"},
	"puppet":        {language: puppet, command: "puppet apply " + puppet.path(), memory: "/var/cache/puppet/state/*", isSlow: true},
	"ansible": {
		language: ansible, memory: "/root/.ansible", isSlow: true,
		command: "env LC_ALL=C.UTF-8 ANSIBLE_PIPELINING=1 ansible-playbook -i localhost, -c local " + ansible.path(),
	},
}

// installPeers is a layer of the node's image. None of their daemons starts.
const installPeers = `apt-get -qq install --no-install-recommends cfengine3 puppet-agent puppet-module-puppetlabs-stdlib ansible-core python3-apt
systemctl mask cfengine3 cf-{exec,monitor,server}d puppet
# CFEngine's own update policy would put its module for apt in place.
install -D /usr/share/cfengine3/masterfiles/modules/packages/vendored/apt_get.mustache /var/lib/cfengine3/modules/packages/apt_get
# Facter would otherwise ask cloud metadata addresses.
mkdir -p /etc/facter /etc/puppetlabs/facter
echo 'facts: {blocklist: [EC2, ec2_metadata, ec2_userdata, gce, az_metadata, cloud]}' | tee /etc/facter/facter.conf >/etc/puppetlabs/facter/facter.conf`
