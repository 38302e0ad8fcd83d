package spec_test

import "nodectl/internal/config/compile"

var specFormat = compile.Format()
