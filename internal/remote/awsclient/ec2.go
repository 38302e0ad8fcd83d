package awsclient

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// SecurityGroup is one of a VPC's groups.
type SecurityGroup struct{ ID, Name string }

// SecurityGroups returns the groups of this instance's VPC that match the names, from every page.
func (c *Client) SecurityGroups(ctx context.Context, vpc string, names []string) ([]SecurityGroup, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	config, err := c.Config(ctx)
	if err != nil {
		return nil, err
	}
	// AWS_REGION may be set for the sake of a bucket elsewhere.
	if region, err := c.instanceRegion(ctx); err == nil {
		config.Region = region
	}
	client := ec2.NewFromConfig(config)
	query := &ec2.DescribeSecurityGroupsInput{
		MaxResults: aws.Int32(1000),
		Filters: []types.Filter{
			{Name: aws.String("group-name"), Values: names},
			{Name: aws.String("vpc-id"), Values: []string{vpc}},
		},
	}
	var groups []SecurityGroup
	for {
		page, err := client.DescribeSecurityGroups(ctx, query)
		if err != nil {
			return nil, fmt.Errorf("cannot look up security groups: %w", err)
		}
		for _, group := range page.SecurityGroups {
			groups = append(groups, SecurityGroup{ID: aws.ToString(group.GroupId), Name: aws.ToString(group.GroupName)})
		}
		if query.NextToken = page.NextToken; aws.ToString(page.NextToken) == "" {
			return groups, nil
		}
	}
}
