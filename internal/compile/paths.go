package compile

// linkPaths adds the parent folders, and the links that follow from the paths of entries.
func (c *compiler) linkPaths() {}
