package compile

import "context"

func (c *compiler) mounts(context.Context) {}
