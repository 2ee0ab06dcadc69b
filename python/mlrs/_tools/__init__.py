"""What more than one family needs: metrics, linear prediction and mergeable statistics."""
