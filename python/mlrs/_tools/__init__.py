"""What more than one family needs: metrics, linear prediction, mergeable statistics and text."""
