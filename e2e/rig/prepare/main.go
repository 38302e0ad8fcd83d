// Command prepare installs and builds what the end-to-end tests need, so that it can overlap with compiling them.
package main

import (
	"fmt"
	"os"

	"nodectl/e2e/rig"
)

func main() {
	if err := rig.Prepare(); err != nil {
		fmt.Fprintln(os.Stderr, "cannot prepare the end-to-end tests:", err)
		os.Exit(1)
	}
}
