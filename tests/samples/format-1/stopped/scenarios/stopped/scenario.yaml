title: It waits until a variable is set, so the run was stopped during it
affects: []
timeout: 600
