package awsclient_test

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nodectl/internal/remote/awsclient"
	"nodectl/internal/testing/awstest"
)

func onInstance(t *testing.T, metadata http.Handler, api http.HandlerFunc) *awsclient.Client {
	t.Helper()
	metadataServer, apiServer := httptest.NewServer(metadata), httptest.NewServer(api)
	t.Cleanup(metadataServer.Close)
	t.Cleanup(apiServer.Close)
	awstest.Aim(t, metadataServer.URL, apiServer.URL)
	return &awsclient.Client{}
}

func TestSecurityGroupsComeFromEveryPageInTheInstancesRegion(t *testing.T) {
	client := onInstance(t, awstest.Metadata(t), func(w http.ResponseWriter, r *http.Request) {
		assert.Contains(t, r.Header.Get("Authorization"), "Credential="+awstest.AccessKey)
		assert.Contains(t, r.Header.Get("Authorization"), "/"+awstest.Region+"/ec2/")
		for key, want := range map[string]string{
			"Action":        "DescribeSecurityGroups",
			"Filter.1.Name": "group-name", "Filter.1.Value.1": "a", "Filter.1.Value.2": "b",
			"Filter.2.Name": "vpc-id", "Filter.2.Value.1": "vpc-1",
		} {
			assert.Equal(t, want, r.FormValue(key))
		}
		const group = "<securityGroupInfo><item><groupId>sg-%[1]s</groupId><groupName>%[1]s</groupName></item></securityGroupInfo>"
		fmt.Fprintf(w, "<DescribeSecurityGroupsResponse>%s</DescribeSecurityGroupsResponse>", map[string]string{
			"":      fmt.Sprintf(group, "b") + "<nextToken>empty</nextToken>",
			"empty": "<nextToken>last</nextToken>",
			"last":  fmt.Sprintf(group, "a"),
		}[r.FormValue("NextToken")])
	})
	t.Setenv("AWS_REGION", "ap-south-1")
	groups, err := client.SecurityGroups(t.Context(), "vpc-1", []string{"a", "b"})
	require.NoError(t, err)
	assert.Equal(t, []awsclient.SecurityGroup{{ID: "sg-b", Name: "b"}, {ID: "sg-a", Name: "a"}}, groups)
}

func TestMetadataNeverFallsBackToVersion1(t *testing.T) {
	client := onInstance(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodPut, r.Method)
		w.WriteHeader(http.StatusMethodNotAllowed)
	}), http.NotFound)
	_, err := client.Metadata(t.Context(), "security-groups")
	require.ErrorContains(t, err, "cannot read security-groups from instance metadata")
	_, _, err = client.Object(t.Context(), "bucket", "key")
	require.ErrorContains(t, err, "credentials")
}

func TestMetadataCanBeDisabled(t *testing.T) {
	client := onInstance(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("metadata was asked") }), http.NotFound)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	_, err := client.Config(t.Context())
	require.ErrorContains(t, err, "set AWS_REGION")
}

func TestObjectFollowsABucketToItsRegion(t *testing.T) {
	client := onInstance(t, awstest.Metadata(t), func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.Contains(r.Header.Get("Authorization"), "/us-west-2/s3/"):
			assert.Equal(t, "/bucket/a b", r.URL.Path, "the region is learned once")
			w.Header().Set("X-Amz-Bucket-Region", "us-west-2")
			w.WriteHeader(http.StatusMovedPermanently)
		case r.URL.Path == "/bucket/a b":
			_, _ = io.WriteString(w, "text")
		default:
			http.NotFound(w, r)
		}
	})
	body, size, err := client.Object(t.Context(), "bucket", "a b")
	require.NoError(t, err)
	defer body.Close()
	text, err := io.ReadAll(body)
	require.NoError(t, err)
	assert.Equal(t, "text", string(text))
	assert.EqualValues(t, 4, size)

	_, _, err = client.Object(t.Context(), "bucket", "missing")
	require.ErrorIs(t, err, fs.ErrNotExist)
}
