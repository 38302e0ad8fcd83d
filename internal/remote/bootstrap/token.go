package bootstrap

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// callerIdentity is the body that the server puts under the token's headers.
const callerIdentity = "Action=GetCallerIdentity&Version=2011-06-15"

// token proves who sends body. It holds the headers of a signed STS request,
// which is not sent from here: the server sends it, and learns who signed.
func token(ctx context.Context, config aws.Config, body []byte, now time.Time) (string, error) {
	if config.Credentials == nil {
		return "", errors.New("there are no AWS credentials")
	}
	credentials, err := config.Credentials.Retrieve(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot get AWS credentials: %w", err)
	}
	// The host is signed and not passed on, so it must be the one that the server assumes.
	endpoint, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, sts.EndpointParameters{Region: &config.Region})
	if err != nil {
		return "", fmt.Errorf("cannot find STS in region %q: %w", config.Region, err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+endpoint.URI.Host+"/", strings.NewReader(callerIdentity))
	if err != nil {
		return "", err
	}
	bodySum, payloadSum := sha256.Sum256(body), sha256.Sum256([]byte(callerIdentity))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded; charset=utf-8")
	request.Header.Set("X-Kops-Request-SHA", base64.RawStdEncoding.EncodeToString(bodySum[:]))
	if err := v4.NewSigner().SignHTTP(ctx, credentials, request, hex.EncodeToString(payloadSum[:]), "sts", config.Region, now); err != nil {
		return "", fmt.Errorf("cannot sign the request: %w", err)
	}
	// The signer takes the length from the request, and the token needs it as a header.
	request.Header.Set("Content-Length", strconv.Itoa(len(callerIdentity)))
	headers, err := json.Marshal(request.Header)
	return "x-aws-sts " + base64.StdEncoding.EncodeToString(headers), err
}
