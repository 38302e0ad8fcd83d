// Package awsclient makes the few AWS calls that a node needs, with deadlines
// short enough that a run fails quickly where AWS cannot be reached.
package awsclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	connectTimeout = 3 * time.Second
	answerTimeout  = 8 * time.Second
	// callTimeout bounds a call with all its retries and pages.
	callTimeout   = 15 * time.Second
	longestPause  = 500 * time.Millisecond
	metadataLimit = 1 << 20
)

// Client reads the SDK's usual variables and files on first use. The zero
// value is ready, and safe for concurrent use.
type Client struct {
	loading  sync.Once
	config   aws.Config
	metadata *imds.Client
	err      error

	locating  sync.Once
	region    string
	regionErr error

	// bucketRegions remembers where S3 redirected to.
	bucketRegions sync.Map
}

// Config returns the SDK's configuration. Its region is the configured one, or else the instance's.
func (c *Client) Config(ctx context.Context) (aws.Config, error) {
	if err := c.load(ctx); err != nil {
		return aws.Config{}, err
	}
	located := c.config.Copy()
	if located.Region == "" {
		var err error
		if located.Region, err = c.instanceRegion(ctx); err != nil {
			return aws.Config{}, fmt.Errorf("cannot tell the AWS region (set AWS_REGION): %w", err)
		}
	}
	return located, nil
}

func (c *Client) instanceRegion(ctx context.Context) (string, error) {
	c.locating.Do(func() {
		c.region, c.regionErr = c.Metadata(ctx, "placement/region")
		// Emulators of the metadata service often have only the older identity document.
		if refusal, ok := errors.AsType[*smithyhttp.ResponseError](c.regionErr); ok && refusal.HTTPStatusCode() == http.StatusNotFound {
			if identity, err := c.metadata.GetRegion(ctx, nil); err == nil {
				c.region, c.regionErr = identity.Region, nil
			}
		}
	})
	return c.region, c.regionErr
}

// Metadata returns an item of the instance's metadata, such as security-groups, by IMDSv2.
func (c *Client) Metadata(ctx context.Context, path string) (string, error) {
	if err := c.load(ctx); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var text []byte
	answer, err := c.metadata.GetMetadata(ctx, &imds.GetMetadataInput{Path: path})
	if err == nil {
		defer answer.Content.Close()
		text, err = io.ReadAll(io.LimitReader(answer.Content, metadataLimit))
	}
	if err != nil {
		return "", fmt.Errorf("cannot read %s from instance metadata: %w", path, err)
	}
	return strings.TrimSpace(string(text)), nil
}

func (c *Client) load(ctx context.Context) error {
	c.loading.Do(func() {
		c.config, c.err = config.LoadDefaultConfig(ctx,
			config.WithLogger(logging.Nop{}),
			config.WithHTTPClient(httpClient()),
			config.WithRetryer(func() aws.Retryer {
				return retry.NewStandard(func(o *retry.StandardOptions) { o.MaxBackoff = longestPause })
			}),
			config.WithEC2RoleCredentialOptions(func(o *ec2rolecreds.Options) { o.Client = roleSource{c} }),
		)
		if c.err != nil {
			c.err = fmt.Errorf("cannot read the AWS configuration: %w", c.err)
			return
		}
		c.metadata = imds.NewFromConfig(c.config, func(o *imds.Options) {
			o.EnableFallback = aws.FalseTernary
			// A proxy would answer with its own machine's identity.
			o.HTTPClient = httpClient().WithTransportOptions(func(t *http.Transport) { t.Proxy = nil })
		})
	})
	return c.err
}

// roleSource gets the instance role's credentials through the Client's own
// metadata client, which does not exist yet when the SDK asks for one.
type roleSource struct{ client *Client }

func (s roleSource) GetMetadata(ctx context.Context, in *imds.GetMetadataInput, options ...func(*imds.Options)) (*imds.GetMetadataOutput, error) {
	return s.client.metadata.GetMetadata(ctx, in, options...)
}

func httpClient() *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = connectTimeout }).
		WithTransportOptions(func(t *http.Transport) {
			t.TLSHandshakeTimeout, t.ResponseHeaderTimeout = answerTimeout, answerTimeout
		})
}
