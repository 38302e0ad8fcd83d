package awsclient

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// anyRegion is asked where no region is known. S3 answers with the bucket's own.
const anyRegion = "us-east-1"

// Object streams an S3 object and gives its length, or -1. A missing one is fs.ErrNotExist.
func (c *Client) Object(ctx context.Context, bucket, key string) (io.ReadCloser, int64, error) {
	if err := c.load(ctx); err != nil {
		return nil, 0, err
	}
	config, err := c.Config(ctx)
	if err != nil {
		config = c.config.Copy()
		config.Region = anyRegion
	}
	if known, ok := c.bucketRegions.Load(bucket); ok {
		config.Region, _ = known.(string)
	}
	object, err := getObject(ctx, config, bucket, key)
	if refusal, ok := errors.AsType[*awshttp.ResponseError](err); ok && refusal.Response != nil {
		if home := refusal.Response.Header.Get("X-Amz-Bucket-Region"); home != "" && home != config.Region {
			c.bucketRegions.Store(bucket, home)
			config.Region = home
			object, err = getObject(ctx, config, bucket, key)
		}
	}
	if refusal, ok := errors.AsType[*awshttp.ResponseError](err); ok && refusal.HTTPStatusCode() == http.StatusNotFound {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, 0, err
	}
	if object.ContentLength == nil {
		return object.Body, -1, nil
	}
	return object.Body, *object.ContentLength, nil
}

func getObject(ctx context.Context, config aws.Config, bucket, key string) (*s3.GetObjectOutput, error) {
	client := s3.NewFromConfig(config, func(o *s3.Options) {
		// Other stores than Amazon's seldom have a DNS name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
	})
	return client.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key})
}
