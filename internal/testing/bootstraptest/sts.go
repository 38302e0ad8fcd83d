package bootstraptest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// The one identity that the controller accepts.
const (
	Region       = "eu-west-1"
	AccessKey    = "test-access"
	SecretKey    = "test-secret"
	SessionToken = "test-session"
)

// verifyToken rebuilds the STS request from the token, as the controller does,
// and checks its Signature Version 4, as STS does.
func verifyToken(token string, body []byte) error {
	encoded, prefixed := strings.CutPrefix(token, "x-aws-sts ")
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	var headers http.Header
	if !prefixed || err != nil || json.Unmarshal(decoded, &headers) != nil {
		return errors.New("it is malformed")
	}
	const stsBody = "Action=GetCallerIdentity&Version=2011-06-15"
	sum := sha256.Sum256(body)
	if headers.Get("X-Kops-Request-SHA") != base64.RawStdEncoding.EncodeToString(sum[:]) {
		return errors.New("it is for another body")
	}
	if headers.Get("Content-Length") != fmt.Sprint(len(stsBody)) || headers.Get("X-Amz-Security-Token") != SessionToken {
		return errors.New("a header is missing")
	}
	headers.Set("Host", "sts."+Region+".amazonaws.com")
	_, signed, _ := strings.Cut(headers.Get("Authorization"), "SignedHeaders=")
	signed, _, _ = strings.Cut(signed, ",")
	names := strings.Split(signed, ";")
	if !slices.Contains(names, "x-kops-request-sha") || !slices.Contains(names, "host") {
		return errors.New("a header is not signed")
	}
	canonical := "POST\n/\n\n"
	for _, name := range names {
		canonical += name + ":" + headers.Get(name) + "\n"
	}
	canonical += fmt.Sprintf("\n%s\n%x", signed, sha256.Sum256([]byte(stsBody)))

	date, _, _ := strings.Cut(headers.Get("X-Amz-Date"), "T")
	scope := date + "/" + Region + "/sts/aws4_request"
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", headers.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(canonical)))
	signature := []byte("AWS4" + SecretKey)
	for _, part := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(part))
		signature = mac.Sum(nil)
	}
	if headers.Get("Authorization") != fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x", AccessKey, scope, signed, signature) {
		return errors.New("the signature does not match")
	}
	return nil
}
